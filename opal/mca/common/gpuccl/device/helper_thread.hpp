#pragma once

#include <csignal>
#include <pthread.h>
#include <sys/prctl.h>

namespace gpuccl {

/// For a thread of gpuccl's own, at its start.
inline void become_helper_thread(const char *name) {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr); // They are the program's.
  pthread_setname_np(pthread_self(), name);
  prctl(PR_SET_TIMERSLACK, 1000); // In nanoseconds. Otherwise a nap takes 50 µs longer.
}

} // namespace gpuccl

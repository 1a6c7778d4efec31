/* Open MPI 5 and 6 do not install this header. Their others need only these of it. */
#include <pthread.h>
#include <sched.h>

static inline void opal_thread_yield(void) { sched_yield(); }

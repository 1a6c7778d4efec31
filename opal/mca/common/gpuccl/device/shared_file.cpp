#include "device/shared_file.hpp"

#include "device/device.hpp"
#include "device/helper_thread.hpp"

#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <system_error>
#include <thread>

namespace gpuccl {
namespace {

uint64_t random_word() {
  std::random_device random;
  return uint64_t{random()} << 32 | random() | 1;
}

/// One word and one descriptor. A request is a file's key and a socket, and the answer on that
/// socket is the file.
class Datagram {
public:
  explicit Datagram(uint64_t word = 0) : word(word) {}

  bool send(int socket, int descriptor, int flags) {
    cmsghdr &rights = *CMSG_FIRSTHDR(&message_);
    rights.cmsg_len = message_.msg_controllen;
    rights.cmsg_level = SOL_SOCKET;
    rights.cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(&rights), &descriptor, sizeof descriptor);
    return persist([&] { return sendmsg(socket, &message_, flags | MSG_NOSIGNAL); }) > 0;
  }

  /// -1 if none came.
  int receive(int socket) {
    int descriptor = -1;
    const ssize_t bytes = persist([&] { return recvmsg(socket, &message_, MSG_CMSG_CLOEXEC); });
    if (const cmsghdr *rights = bytes >= 0 ? CMSG_FIRSTHDR(&message_) : nullptr) {
      std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    } else if (bytes >= 0) {
      errno = bytes > 0 ? EMFILE : EACCES;
    }
    return descriptor;
  }

  uint64_t word;

private:
  template <class Call> static ssize_t persist(Call call) {
    ssize_t bytes = call();
    while (bytes < 0 && errno == EINTR) {
      bytes = call();
    }
    return bytes;
  }

  iovec data_{&word, sizeof word};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_{nullptr, 0, &data_, 1, control_.data(), CMSG_LEN(sizeof(int)), 0};
};

int new_socket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); }

/// Binds or connects to that process's name, which goes when its socket does.
bool attach(decltype(connect) call, int socket, ProcessId process) {
  sockaddr_un address{AF_UNIX, {}};
  const size_t letters =
      ("gpuccl-" + std::to_string(process)).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<sockaddr *>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + letters) == 0;
}

/// Never destroyed: a program may call MPI from an exit handler.
class FileServer {
public:
  static FileServer &instance() {
    static std::mutex mutex;
    static FileServer *server = nullptr;
    // A child of fork() must not keep its parent's name alive.
    [[maybe_unused]] static const int handlers =
        pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                       [] {
                         if (server != nullptr) {
                           close(std::exchange(server, nullptr)->socket_.number);
                         }
                         mutex.unlock();
                       });
    const std::lock_guard lock(mutex);
    return *(server != nullptr ? server : server = new FileServer);
  }

  void offer(const std::shared_ptr<SharedFile> &file) {
    const std::lock_guard lock(mutex_);
    std::erase_if(files_, [](const auto &known) { return known.second.expired(); });
    files_.emplace(file->key, file);
  }

  const ProcessId process = random_word();

private:
  FileServer() {
    if (!attach(bind, socket_.number, process)) {
      fail_to_share("offer");
    }
    try {
      std::thread([this] { serve(); }).detach();
    } catch (const std::system_error &error) {
      errno = error.code().value();
      fail_to_share("offer");
    }
  }

  void serve() {
    become_helper_thread("gpuccl-files");
    for (;;) {
      Datagram request;
      if (const int reply = request.receive(socket_.number); reply >= 0) {
        answer(request.word, {reply, "offer"});
      } else if (errno == EBADF || errno == ENOTSOCK) {
        return; // The program has closed descriptors that were not its own.
      }
    }
  }

  // Anyone can send to the socket. Other users may look like this one from inside a user namespace,
  // but they do not know the key.
  void answer(uint64_t key, const Descriptor &reply) {
    ucred asker{};
    socklen_t bytes = sizeof asker;
    const std::lock_guard lock(mutex_);
    const auto known = files_.find(key);
    const auto file = known != files_.end() ? known->second.lock() : nullptr;
    if (file != nullptr && getsockopt(reply.number, SOL_SOCKET, SO_PEERCRED, &asker, &bytes) == 0 &&
        asker.uid == geteuid()) {
      Datagram().send(reply.number, file->descriptor.number, MSG_DONTWAIT);
    }
  }

  const Descriptor socket_{new_socket(), "offer"};
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<SharedFile>> files_;
};

} // namespace

void fail_to_share(const char *step) {
  throw DeviceError(std::string("cannot ") + step +
                    " shared memory: " + std::generic_category().message(errno));
}

Descriptor::Descriptor(int number, const char *step) : number(number) {
  if (number < 0) {
    fail_to_share(step);
  }
}

ProcessId this_process() { return FileServer::instance().process; }

bool is_alive(ProcessId process) {
  const int probe = new_socket();
  // With no descriptor to spare, nobody is taken for dead.
  return probe < 0 || attach(connect, Descriptor(probe, "find").number, process);
}

std::shared_ptr<SharedFile> SharedFile::create(const char *label) {
  FileServer &server = FileServer::instance();
  std::shared_ptr<SharedFile> file(
      new SharedFile{{memfd_create(label, MFD_CLOEXEC), "create"}, server.process, random_word()});
  server.offer(file);
  return file;
}

Descriptor SharedFile::open(ProcessId process, uint64_t key) {
  constexpr const char *step = "open a peer's";
  constexpr timeval patience{10, 0};
  const Descriptor server(new_socket(), step);
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  const Descriptor own_end(ends[0], step);
  setsockopt(server.number, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(own_end.number, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  // Once the peer has the only other end, its refusal or its death ends the wait.
  if (const Descriptor far_end(ends[1], step);
      !attach(connect, server.number, process) || !Datagram(key).send(server.number, ends[1], 0)) {
    fail_to_share("find a peer's");
  }
  int file = Datagram().receive(own_end.number);
  // Another user may have taken the name of a process that has ended.
  if (struct stat status{};
      file >= 0 && (fstat(file, &status) != 0 || status.st_uid != geteuid())) {
    close(std::exchange(file, -1));
    errno = EACCES;
  }
  return {file, step};
}

} // namespace gpuccl

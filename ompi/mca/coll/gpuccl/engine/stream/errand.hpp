// Calls that a thread does for a stream, on host mirrors of their buffers, each time that the
// stream comes to their gate. The thread makes no call of the GPU's runtime, which could wait for
// that stream.
#pragma once

#include "engine/operation.hpp"
#include "engine/stream/keeper.hpp"
#include "engine/stream/request.hpp"

#include <list>

namespace gpuccl::stream {

class Errand {
public:
  Errand(Process &aside, std::shared_ptr<Endpoint> endpoint, GateHandle gate);

  void add(const gpuccl_call &call);
  void add(const Post &post);
  [[nodiscard]] Gate &gate() const { return *gate_.on_host; }
  [[nodiscard]] Gate *gate_for_kernels() const { return gate_.for_kernels; }

  /// For the thread. Returns whether a stream is waiting for it.
  bool advance();
  /// Open MPI and peers may still use its memory.
  [[nodiscard]] bool running() const { return running_; }
  [[nodiscard]] bool awaits_stream() const {
    return !sentry_.has_failed() && (in_graph || acquire(&gate().closed) == first_generation);
  }

  bool in_graph = false;
  /// No stream will come to it again.
  std::atomic<bool> retired = false;

private:
  struct Hosted {
    Hosted(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call,
           Meeting &meeting)
        : kept(process.host, communicator, call),
          operation(process, communicator, kept.call(), meeting) {}

    KeptCall kept;
    Operation operation;
    bool pending = false;
  };
  /// The posts between this rank and one other. Each message follows a slip, as between kernels.
  struct Counterpart {
    Counterpart(const gpuccl_host &host, gpuccl_communicator &communicator)
        : out(host, communicator, gpuccl_pair_tag), in(host, communicator, gpuccl_pair_tag),
          next_slip(host, communicator, gpuccl_pair_tag) {}

    std::vector<std::pair<Post, Mailbox::Slip>> sends;
    std::vector<Post> receives;
    std::vector<Post> unmatched;
    Mailbox::Slip slip{};
    Messages out;
    Messages in;
    Messages next_slip;
  };

  void start();
  bool advance_calls();
  bool advance_posts();
  void match(int peer, Counterpart &other) const;

  Process &aside_;
  std::shared_ptr<Endpoint> endpoint_;
  Sentry &sentry_ = endpoint_->sentry;
  GateHandle gate_;
  std::list<Hosted> calls_;
  std::map<int, Counterpart> counterparts_;
  std::vector<std::shared_ptr<void>> types_;
  bool running_ = false;
  Vigil vigil_;
};

} // namespace gpuccl::stream

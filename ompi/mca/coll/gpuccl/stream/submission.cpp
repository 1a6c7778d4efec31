#include "stream/submission.hpp"

#include "stream/launch_timer.hpp"

namespace gpuccl::stream {

Submission::Submission(ResourceTracker &tracker, Proxy &proxy, Regions &regions,
                       std::span<const Request *> requests, uint64_t number)
    : tracker_(tracker), proxy_(proxy), streams_(tracker.device->streams()), requests_(requests),
      stream_(requests[0]->stream), state_(streams_.state_of(stream_)),
      launch_(requests[0]->context->communicator.process.host, tracker, regions,
              state_.capture != 0, number) {
  for (const Request *request : requests) {
    if (request->stream != stream_ && std::ranges::count(other_streams_, request->stream) == 0) {
      other_streams_.push_back(request->stream);
      if (streams_.state_of(request->stream).capture != state_.capture) {
        throw Error(
            gpuccl_bad_parameter,
            "a group has a stream that is being captured, and one that is not in that capture");
      }
    }
  }
  // Should the blocks of all not fit the GPU at once, every rank then starts with the same ones.
  if (requests.size() > 1) {
    std::ranges::stable_sort(
        requests, {}, [](const Request *request) { return request->context->communicator.mpi.id; });
  }
}

void Submission::run() {
  try {
    find_targets();
    connector_.connect("its first call on a stream");
    const auto nothing_freed = tracker_.device->deferred_free.hold_for_launch();
    std::pmr::vector<std::unique_lock<std::mutex>> locks(&memory_);
    for (StreamSerializer *serializer : serializers_) {
      locks.emplace_back(serializer->mutex);
      serializer->follow(stream_, state_, launch_.number);
    }
    write_jobs();
    launch();
  } catch (const std::exception &cause) {
    const Error error = requests_[0]->context->communicator.error_from(cause);
    // All ranks at one thread level refuse such a call alike.
    if (requests_.size() > 1 || error.kind() != gpuccl_bad_parameter) {
      connector_.give_up(error);
    }
    throw Error(error);
  }
}

void Submission::find_targets() {
  for (const Request *request : requests_) {
    const auto add = [&](int peer, bool sends) {
      serializers_.push_back(&connector_.need(*request->context, peer).serializers[sends ? 1 : 0]);
    };
    if (request->is_for_everyone()) {
      add(StreamContext::everyone, false);
    }
    for (const Post &post : request->posts) {
      add(post.peer, post.sends);
    }
  }
  std::ranges::sort(serializers_);
  serializers_.erase(std::unique(serializers_.begin(), serializers_.end()), serializers_.end());
}

void Submission::write_jobs() {
  for (auto next = requests_.begin(); next != requests_.end();) {
    const std::shared_ptr<StreamContext> &context = (*next)->context;
    JobWriter writer(*context, launch_);
    for (; next != requests_.end() && (*next)->context == context; ++next) {
      writer.add(**next);
    }
    writer.finish();
    if (launch_.in_graph) {
      launch_.holdings.push_back(context);
    }
  }
}

void Submission::launch() {
  if (launch_.writer.empty()) {
    return;
  }
  Program program;
  launch_.writer.write(program, [&](size_t bytes) { return launch_.copies.take_pinned(bytes); });
  const auto timer = LaunchTimer::sample(requests_[0]->context->communicator.process.report,
                                         streams_, launch_.number, std::move(launch_.reported));
  if (timer != nullptr) {
    launch_.holdings.push_back(timer);
  }
  const std::shared_ptr<Ticket> &ticket = requests_[0]->context->ticket;
  const bool has_ticket = requests_.size() == 1 && has_lone_round(program, program.blocks - 1) &&
                          launch_.holdings.empty();
  if (has_ticket) {
    ticket->issue(program);
  }
  const std::shared_ptr<StreamEvent> end = has_ticket ? ticket : tracker_.event();
  for (Stream other : other_streams_) {
    end->record(other);
    end->hold(stream_);
  }
  fault_point(Fault::launch);
  if (launch_.needs_proxy) {
    proxy_.wake();
  }
  if (timer != nullptr) {
    timer->stopwatch->start(stream_);
  }
  launch_.copies.launch_before(streams_, stream_);
  streams_.launch(stream_, program);
  launch_.copies.launch_after(streams_, stream_);
  if (timer != nullptr) {
    timer->stopwatch->stop(stream_);
  }
  end->record(stream_);
  for (Stream other : other_streams_) {
    end->hold(other);
  }
  for (StreamSerializer *serializer : serializers_) {
    serializer->note(state_, end);
  }
  if (launch_.in_graph) {
    tracker_.keep_in_graph(std::move(launch_.holdings), stream_);
  } else if (!launch_.holdings.empty()) {
    tracker_.keep(std::move(launch_.holdings), end);
  }
}

} // namespace gpuccl::stream

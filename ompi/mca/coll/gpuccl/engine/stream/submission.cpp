#include "engine/stream/submission.hpp"

#include <cstring>

namespace gpuccl::stream {
namespace {

template <class T> void sort_and_thin(std::pmr::vector<T> &items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

} // namespace

Submission::Submission(Keeper &keeper, Steward &steward, Regions &regions,
                       std::span<const Request *> requests)
    : keeper_(keeper), steward_(steward), streams_(keeper.device->streams()), requests_(requests),
      stream_(requests[0]->stream), state_(streams_.state_of(stream_)),
      detours_(requests[0]->endpoint->sentry.process.host,
               [this](size_t bytes) { return lend(bytes); }),
      writer_(regions, detours_, &memory_) {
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
    std::ranges::stable_sort(requests, {}, [](const Request *request) {
      return request->endpoint->sentry.communicator.id;
    });
  }
}

void Submission::run() {
  Sentry &first = requests_[0]->endpoint->sentry;
  try {
    throw_if_failed();
    find_ways();
    connect();
    const auto no_disposal = keeper_.device->disposal.hold_for_launch();
    std::pmr::vector<std::unique_lock<std::mutex>> locks(&memory_);
    for (Strand *strand : strands_) {
      locks.emplace_back(strand->mutex);
      strand->follow(stream_, state_);
    }
    for (auto next = requests_.begin(); next != requests_.end();) {
      const auto end = std::find_if(next, requests_.end(), [&](const Request *request) {
        return request->endpoint != (*next)->endpoint;
      });
      write_jobs({std::exchange(next, end), end});
    }
    launch();
  } catch (const Error &error) {
    // All ranks at one thread level refuse such a call alike.
    if (requests_.size() > 1 || error.kind() != gpuccl_bad_parameter) {
      give_up(error);
    }
    throw;
  } catch (const std::exception &cause) {
    const Error error = failure_of(first.process.host, first.communicator, cause);
    give_up(error);
    throw Error(error);
  }
}

void Submission::give_up(const Error &error) {
  for (const Request *request : requests_) {
    request->endpoint->sentry.fail(error);
  }
  std::ranges::for_each(new_links_, &Link::undo);
}

void Submission::throw_if_failed() const {
  for (const Request *request : requests_) {
    if (const Sentry &sentry = request->endpoint->sentry; sentry.has_failed()) {
      throw Error(sentry.failure());
    }
  }
}

void Submission::find_ways() {
  const auto add = [&](Endpoint::Way &way, bool sends) {
    strands_.push_back(&way.strands[sends ? 1 : 0]);
    if (!way.link.settled()) {
      new_links_.push_back(&way.link);
    }
  };
  for (const Request *request : requests_) {
    if (request->is_for_everyone()) {
      add(request->endpoint->way(Link::everyone), false);
    }
    for (const Post &post : request->posts) {
      add(request->endpoint->way(post.peer), post.sends);
    }
  }
  sort_and_thin(strands_);
  sort_and_thin(new_links_);
}

void Submission::connect() {
  for (Link *link : new_links_) {
    const auto settled = [&] {
      throw_if_failed();
      std::ranges::for_each(new_links_, &Link::connect);
      return link->settled();
    };
    const Sentry &sentry = link->sentry();
    wait_for(sentry.process.host, sentry.communicator, "its first call on a stream", settled,
             [&] { return link->awaited(); });
  }
}

char *Submission::lend(size_t bytes) {
  const std::shared_ptr<PoolBlock> block = keeper_.pinned(bytes);
  holdings_.push_back(block);
  return block->data();
}

void Submission::write_jobs(std::span<const Request *const> requests) {
  const std::shared_ptr<Endpoint> &endpoint = requests[0]->endpoint;
  std::shared_ptr<Errand> errand;
  const auto errand_for = [&](const Link &link) -> Errand & {
    link.require_threads();
    return *(errand = errand ? errand
                             : std::make_shared<Errand>(steward_.aside(*keeper_.device), endpoint,
                                                        keeper_.gate()));
  };
  std::pmr::vector<const Request *> rounds(&memory_);
  std::vector<Post> mail;
  for (const Request *request : requests) {
    if (request->is_for_everyone()) {
      Endpoint::Way &way = endpoint->way(Link::everyone);
      if (way.link.transport() != 0 && request->collective->reduction) {
        rounds.push_back(request);
      } else {
        Errand &hosting = errand_for(way.link);
        hosting.add(detours_.mirror(way.strands[0], *request->collective, endpoint->guard()));
      }
    } else if (request->collective) {
      uint16_t transports = 0;
      for (const Post &post : request->posts) {
        const unsigned direct = endpoint->way(post.peer).link.transport();
        transports |= direct != 0 ? direct : transport_of(net::Kind::pml);
      }
      request->collective->note(
          {Algorithm::exchange, endpoint->device->runtime().backend(), transports});
    }
    for (Post post : request->posts) {
      Endpoint::Way &way = endpoint->way(post.peer);
      if (way.link.transport() != 0) {
        mail.push_back(post);
        continue;
      }
      Errand &hosting = errand_for(way.link);
      const std::pair block(post.block, Detours::use_of(post.sends));
      post.block.origin +=
          detours_.mirror(way.strands[post.sends ? 1 : 0], {&block, 1}, endpoint->guard());
      hosting.add(post);
    }
  }
  if (!rounds.empty()) {
    writer_.add_rounds(*endpoint, rounds);
  }
  if (!mail.empty()) {
    std::ranges::stable_sort(mail, {},
                             [](const Post &post) { return std::pair(post.peer, post.sends); });
    writer_.add_mail(*endpoint, mail);
  }
  if (errand != nullptr) {
    errand->in_graph = state_.capture != 0;
    writer_.add_gate(*endpoint, errand->gate_for_kernels());
    holdings_.push_back(steward_.take(errand));
  }
  if (state_.capture != 0) {
    holdings_.push_back(endpoint);
  }
}

void Submission::launch() {
  const std::span<const char> jobs = writer_.bytes();
  if (jobs.empty()) {
    return;
  }
  Program program{};
  char *const place = jobs.size() > Program::capacity ? lend(jobs.size()) : program.jobs;
  program.spilled = place != program.jobs ? place : nullptr;
  std::ranges::copy(jobs, place);

  const bool has_ticket = state_.capture == 0 && requests_.size() == 1 &&
                          has_lone_round(program, 0) && holdings_.empty() &&
                          !detours_.follow_kernel();
  if (has_ticket) {
    strands_[0]->ticket->issue(program);
  }
  const std::shared_ptr<StreamEvent> end = has_ticket ? strands_[0]->ticket : keeper_.event();
  for (Stream other : other_streams_) {
    end->record(other);
    end->hold(stream_);
  }
  fault_point(Fault::launch);
  detours_.launch_before(streams_, stream_);
  streams_.launch(stream_, program, writer_.blocks());
  detours_.launch_after(streams_, stream_);
  end->record(stream_);
  for (Stream other : other_streams_) {
    end->hold(other);
  }
  for (Strand *strand : strands_) {
    strand->note(stream_, state_, end);
  }
  if (state_.capture != 0) {
    keeper_.keep_in_graph(std::move(holdings_), stream_);
  } else if (!holdings_.empty()) {
    keeper_.keep(std::move(holdings_), end);
  }
}

} // namespace gpuccl::stream

// The part of bridge.h that is about streams, and each thread's group.
#include "bridge/engine.hpp"
#include "connect/messages.hpp"
#include "core/blocking.hpp"

namespace gpuccl::stream {
namespace {

struct Group {
  /// The kernel counts a job's calls in 16 bits.
  static constexpr size_t most_calls = UINT16_MAX;

  int depth = 0;
  /// The first.
  int error = 0;
  std::list<Request> requests;
};

thread_local Group group;

Communicator &communicator_of(gpuccl_communicator *mpi) {
  return gpuccl_node::of(engine->process, *mpi).communicator;
}

int spoil(int error) {
  group.error = group.depth > 0 && group.error == 0 ? error : group.error;
  return error;
}

template <class Describe>
int enqueue(gpuccl_communicator *communicator, Stream stream, Describe describe) {
  return spoil(guarded(communicator, [&] {
    if (group.depth > 0) {
      if (group.requests.size() == Group::most_calls) {
        throw Error(gpuccl_bad_parameter, "a group takes at most 65535 calls");
      }
      std::list<Request> one(1);
      one.front().stream = stream;
      describe(one.front());
      group.requests.splice(group.requests.end(), one);
    } else {
      Request request;
      request.stream = stream;
      describe(request);
      std::array<const Request *, 1> lone{&request};
      engine->streams.submit(lone);
    }
    return 0;
  }));
}

} // namespace
} // namespace gpuccl::stream

using namespace gpuccl;
using stream::communicator_of;
using stream::group;
using stream::Request;

int gpuccl_enqueue_call(gpuccl_communicator *communicator, const gpuccl_call *call, bool is_barrier,
                        const gpuccl_factor *factor, void *stream) {
  return stream::enqueue(communicator, stream, [&](Request &request) {
    if (factor != nullptr) {
      request.factor = *factor;
    }
    const gpuccl_call &lasting =
        group.depth > 0 ? request.kept.emplace(engine->process.host, *communicator, *call).call()
                        : *call;
    engine->streams.describe(request, communicator_of(communicator), lasting, is_barrier);
  });
}

int gpuccl_enqueue_p2p(gpuccl_communicator *communicator, const gpuccl_p2p *work, void *stream) {
  return stream::enqueue(communicator, stream, [&](Request &request) {
    request.kept_type = stream::retained(engine->process.host, work->buffer.type);
    engine->streams.describe(request, communicator_of(communicator), *work);
  });
}

int gpuccl_connect_streams(gpuccl_communicator *communicator) {
  return guarded(communicator, [&] {
    engine->streams.connect(communicator_of(communicator));
    return 0;
  });
}

void gpuccl_refuse(void *handle, int code, const char *text) {
  report_error(engine->process.host, &engine->process.report, handle, gpuccl_bad_parameter, text);
  stream::spoil(code);
}

void gpuccl_open_group() { ++group.depth; }

void gpuccl_cancel_group() {
  if (group.depth > 1) {
    engine->process.report.note_error("a group within this one was cancelled");
    stream::spoil(engine->process.host.error_code(gpuccl_failure));
    --group.depth;
  } else {
    group = {};
  }
}

int gpuccl_close_group(void **first) {
  const gpuccl_host &host = engine->process.host;
  *first = nullptr;
  if (group.depth == 0) {
    return report_error(host, &engine->process.report, nullptr, gpuccl_bad_parameter,
                        "gpuccl_group_end has no gpuccl_group_start");
  }
  if (--group.depth > 0) {
    return group.error;
  }
  const stream::Group ended = std::exchange(group, {});
  if (ended.requests.empty()) {
    return ended.error;
  }
  const gpuccl_communicator &first_used = ended.requests.front().context->communicator.mpi;
  const int error = ended.error != 0 ? ended.error : guarded(&first_used, [&] {
    std::vector<const Request *> requests;
    for (const Request &request : ended.requests) {
      requests.push_back(&request);
    }
    engine->streams.submit(requests);
    return 0;
  });
  if (error != 0) {
    host.retain(*first = first_used.handle);
  }
  return error;
}

void gpuccl_abort(gpuccl_communicator *communicator) {
  guarded(communicator, [&] {
    communicator_of(communicator)
        .fail({gpuccl_failure,
               "rank " + std::to_string(communicator->rank) + " has aborted this communicator"});
    quarantine(engine->process.host, *communicator); // Peers may still send to it.
    engine->streams.check(communicator_of(communicator));
    return 0;
  });
}

int gpuccl_async_error(gpuccl_communicator *communicator) {
  return guarded(communicator, [&] {
    const Error *error = engine->streams.check(communicator_of(communicator));
    if (error != nullptr) {
      engine->process.report.note_error(
          with_communicator(engine->process.host, communicator->handle, error->what()));
    }
    return error != nullptr ? engine->process.host.error_code(error->kind()) : 0;
  });
}

void gpuccl_leave_streams(gpuccl_communicator *communicator) {
  guarded(communicator, [&] {
    communicator != nullptr ? engine->streams.leave(*communicator) : engine->streams.close();
    return 0;
  });
}

int gpuccl_allocate_region(gpuccl_communicator *communicator, size_t bytes, void **memory) {
  return guarded(communicator, [&] {
    *memory =
        engine->streams.show(communicator_of(communicator), {.allocates = true, .bytes = bytes});
    return 0;
  });
}

int gpuccl_free_region(void *memory) {
  return guarded(nullptr, [&] {
    engine->streams.regions.remove(static_cast<char *>(memory), true);
    return 0;
  });
}

int gpuccl_add_region(gpuccl_communicator *communicator, void *memory, size_t bytes) {
  return guarded(communicator, [&] {
    engine->streams.show(communicator_of(communicator),
                         {.memory = static_cast<char *>(memory), .bytes = bytes});
    return 0;
  });
}

int gpuccl_offer_region(void *memory, size_t bytes) {
  return guarded(nullptr, [&] {
    engine->streams.regions.offer(static_cast<char *>(memory), bytes);
    return 0;
  });
}

int gpuccl_remove_region(void *memory) {
  return guarded(nullptr, [&] {
    engine->streams.regions.remove(static_cast<char *>(memory), false);
    return 0;
  });
}

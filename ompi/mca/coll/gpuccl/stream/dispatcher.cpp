#include "stream/dispatcher.hpp"

#include "core/description.hpp"
#include "device/cpu/cpu_stream.hpp"

namespace gpuccl::stream {
namespace {

Error on_another_gpu() {
  return {
      gpuccl_bad_buffer,
      "a call on a stream is on another GPU or context than the one that this process uses in MPI"};
}

void require_reach(Process &process, Device &device, const Buffer &buffer,
                   const BufferLocation &location) {
  const auto require = [&](const Location &place, const char *address) {
    if (place.on_device() && !device.holds(place)) {
      throw on_another_gpu();
    }
    if (!place.on_device() && !device.streams().reaches(address)) {
      throw Error(gpuccl_bad_buffer, "a call on a stream has a buffer that the GPU cannot reach. "
                                     "It must be device, managed or pinned memory");
    }
  };
  if (location.on_device() && !location.mixed) {
    return require(location, nullptr);
  }
  buffer.visit_samples(
      [&](const char *address) { require(process.runtimes.locate(address), address); });
}

// Their tags tell the edges between two ranks apart, and no receive of the program's takes them.
std::vector<Post> posts_to_neighbors(const Collective &collective) {
  std::vector<Post> posts;
  for (const Side side : {send_side, recv_side}) {
    const bool sends = side == send_side;
    const std::vector<int> &peers =
        sends ? collective.neighbors.targets : collective.neighbors.sources;
    for (int index = 0; index < std::ssize(peers); ++index) {
      if (peers[index] >= 0) {
        posts.push_back({sends ? collective.send.block(collective.gathers() ? 0 : index)
                               : collective.recv.block(index),
                         peers[index],
                         -2 - static_cast<int>(edge_of(collective.neighbors, side, index)), sends});
      }
    }
  }
  return posts;
}

/// Whether no call of its will run any more, but for replays.
bool has_ended(StreamContext &context) {
  try {
    return !context.device->alive() || context.at_rest();
  } catch (const DeviceError &) {
    return true; // A kernel has faulted.
  }
}

} // namespace

void Dispatcher::describe(Request &request, Communicator &communicator, const gpuccl_call &call,
                          bool is_barrier) {
  request.call = call;
  request.title = is_barrier ? "gpuccl: barrier_enqueue" : title_of(call.kind, gpuccl_enqueued);
  if (is_barrier) {
    const auto spare = context_for(communicator, request.stream, {})->status_page.spare_bytes();
    request.call.send.base = spare.data();
    request.call.recv.base = &spare[1];
  }
  Collective &collective = request.collective.emplace(process_, communicator.mpi, request.call);
  Locator locator(process_.runtimes);
  collective.locate(locator);
  request.context = context_for(communicator, request.stream, collective.place());
  if (!is_barrier) {
    require_reach(process_, *request.context->device, collective.send, collective.send_location);
    require_reach(process_, *request.context->device, collective.recv, collective.recv_location);
  }
  const auto require_also = [&](void *base, ptrdiff_t count) {
    gpuccl_arguments arguments = call.recv;
    arguments.base = base;
    arguments.count = count;
    const Buffer buffer(process_.host, arguments, 1);
    require_reach(process_, *request.context->device, buffer, buffer.locate(locator));
  };
  if (copies_at_root(collective)) {
    require_also(call.recv.base, call.recv.count);
  }
  if (request.factor && request.factor->address != nullptr) {
    require_also(request.factor->address, 1);
  }
  if (!request.is_for_everyone()) {
    request.posts = posts_to_neighbors(collective);
  }
}

void Dispatcher::describe(Request &request, Communicator &communicator, const gpuccl_p2p &work) {
  request.title = work.sends ? "gpuccl: send_enqueue" : "gpuccl: recv_enqueue";
  const Buffer buffer(process_.host, work.buffer, work.peer >= 0 ? 1 : 0);
  Locator locator(process_.runtimes);
  const BufferLocation location = buffer.locate(locator);
  request.context = context_for(communicator, request.stream, location);
  require_reach(process_, *request.context->device, buffer, location);
  if (work.peer >= 0) {
    request.posts = {{buffer.block(0), work.peer, work.tag, work.sends}};
  }
}

std::shared_ptr<StreamContext> Dispatcher::context_for(Communicator &communicator, Stream stream,
                                                       const Location &buffer) {
  const std::lock_guard lock(mutex_);
  const auto known = contexts_.find(&communicator.mpi);
  std::shared_ptr<StreamContext> context =
      known != contexts_.end() ? known->second : open(communicator, stream, buffer);
  context->status_page.note_handler();
  // Its connections were in the memory that a reset takes away.
  if (!context->device->alive()) {
    communicator.fail(
        {gpuccl_failure, "the GPU was reset after this communicator's first call on a stream"});
    throw Error(*context->status_page.check());
  }
  return context;
}

std::shared_ptr<StreamContext> Dispatcher::open(Communicator &communicator, Stream stream,
                                                const Location &buffer) {
  if (const Error *failure = communicator.failure()) {
    throw Error(*failure);
  }
  if (!tracker_ || !tracker_->device->alive()) {
    const Location place = buffer.on_device() && !buffer.on_any_gpu ? buffer
                           : cpu::WorkStream::exists(stream)
                               ? load_runtime(Backend::cpu).current(stream)
                               : process_.current_gpu(stream);
    Gpu *const gpu = process_.local.gpu_for(place);
    if (gpu == nullptr) {
      throw on_another_gpu();
    }
    gpu->require_kernels();

    if (tracker_) {
      tracker_->abandon();
    } else {
      proxy_.emplace(process_);
    }
    tracker_.emplace(gpu->shared_device());
  }
  const auto context = std::make_shared<StreamContext>(communicator, tracker_->device, *proxy_);
  context->claim =
      tracker_->device->deferred_free.put_off([&opened = *context] { return has_ended(opened); });
  proxy_->watch(*context);
  return contexts_[&communicator.mpi] = context;
}

void Dispatcher::submit(std::span<const Request *> requests) {
  const ProfilerRange range(tracker_->device->runtime(),
                            requests.size() == 1 ? requests.front()->title : "gpuccl: group");
  Submission(*tracker_, *proxy_, regions, requests, ++submissions_).run();
  ++launches_;
  tracker_->tidy(false);
}

void Dispatcher::connect(Communicator &communicator) {
  Request request;
  request.context = context_for(communicator, nullptr, {});
  const std::array<const Request *, 1> lone{&request};
  Connector connector(lone);
  connector.need(*request.context, StreamContext::everyone);
  try {
    connector.connect("its set-up");
  } catch (const std::exception &cause) {
    connector.give_up(communicator.error_from(cause));
    throw Error(*communicator.failure());
  }
}

char *Dispatcher::show(Communicator &communicator, const Regions::Wanted &wanted) {
  try {
    return regions.add(communicator.mpi, wanted, [&] {
      if (const Error *error = check(communicator)) {
        throw Error(*error);
      }
    });
  } catch (const Error &error) {
    // Only for these do all ranks stop after the same round.
    if (error.kind() != gpuccl_no_memory && error.kind() != gpuccl_bad_buffer) {
      communicator.fail(
          {gpuccl_remote,
           "a gpuccl_alloc_mem or gpuccl_register on this communicator did not finish on rank " +
               std::to_string(communicator.mpi.rank)});
    }
    throw;
  }
}

const Error *Dispatcher::check(Communicator &communicator) {
  const std::lock_guard lock(mutex_);
  const auto known = contexts_.find(&communicator.mpi);
  if (known == contexts_.end()) {
    return communicator.failure();
  }
  known->second->status_page.note_handler();
  return known->second->status_page.check();
}

uint64_t Dispatcher::rounds_in_place() {
  const std::lock_guard lock(mutex_);
  uint64_t count = 0;
  for (const auto &[communicator, context] : contexts_) {
    count += acquire(&context->status_page.status().rounds_in_place);
  }
  return count;
}

void Dispatcher::drain(StreamContext &context) {
  while (!has_ended(context)) {
    process_.host.progress();
    std::this_thread::yield();
  }
  try {
    if (tracker_->device->alive()) {
      tracker_->tidy(true);
    }
  } catch (const DeviceError &) {
    return; // A kernel has faulted, so its events never pass.
  }
}

void Dispatcher::drop_departed() {
  std::vector<std::shared_ptr<StreamContext>> unused;
  std::unique_lock lock(mutex_);
  std::erase_if(departed_, [&](const std::shared_ptr<StreamContext> &context) {
    if (context.use_count() > 1 || !has_ended(*context)) {
      return false;
    }
    proxy_->forget(*unused.emplace_back(context));
    return true;
  });
  lock.unlock();
  unused.clear();
  Device &device = *tracker_->device;
  device.backlog_is_full() ? device.deferred_free.flush() : device.deferred_free.catch_up();
}

void Dispatcher::leave(const gpuccl_communicator &communicator) {
  std::unique_lock lock(mutex_);
  const auto known = contexts_.find(&communicator);
  if (known == contexts_.end()) {
    return;
  }
  StreamContext &context = *known->second;
  lock.unlock(); // Until it is drained, another thread may abort it.
  drain(context);
  lock.lock();
  departed_.push_back(std::move(contexts_.extract(known).mapped()));
  lock.unlock();
  drop_departed();
}

void Dispatcher::close() {
  while (!contexts_.empty()) {
    leave(contexts_.begin()->second->communicator.mpi);
  }
  if (tracker_) {
    // A group may have launched a call after its communicator was freed.
    for (const std::shared_ptr<StreamContext> &context : departed_) {
      drain(*context);
    }
    tracker_->abandon();

    for (const std::shared_ptr<StreamContext> &context : std::exchange(departed_, {})) {
      proxy_->forget(*context);
      context->status_page.dismiss();
      context->claim.reset();
    }
    tracker_->device->deferred_free.flush();
    tracker_.reset();
    proxy_.reset();
  }
}

} // namespace gpuccl::stream

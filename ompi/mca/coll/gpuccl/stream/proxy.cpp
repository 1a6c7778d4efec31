#include "stream/proxy.hpp"

#include "stream/stream_context.hpp"

namespace gpuccl::stream {
namespace {

// When a CUDA-aware pml ucx first meets a new sort of message after the program has chosen its GPU,
// it allocates and frees device memory. In the proxy that would wait for the kernel that waits for
// the message. Managed memory is a new sort, and any other PML can read it too.
void acquaint_pml_with(Device &device, const gpuccl_host &host) {
  if (device.runtime().backend() != Backend::cuda) {
    return;
  }
  const Allocation bytes(device, 2, MemoryKind::managed);
  const gpuccl_message in{bytes.get(), 1, nullptr, host.world_rank, gpuccl_self_tag, false};
  const gpuccl_message out{bytes.get() + 1, 1, nullptr, host.world_rank, gpuccl_self_tag, false};
  std::array<void *, 2> requests{};
  check_message(host.receive(nullptr, &in, requests.data()));
  check_message(host.send(nullptr, &out, &requests[1]));
  for (void *request : requests) {
    for (gpuccl_status status{}; !host.request_finished(request, &status);) {
      host.progress();
    }
    host.free_request(request);
  }
}

template <class Step> void attempt(Communicator &communicator, Step step) {
  try {
    step();
  } catch (const std::exception &cause) {
    communicator.fail_unnoticed(communicator.error_from(cause));
  }
}

} // namespace

void Proxy::watch(StreamContext &context) {
  const std::lock_guard lock(mutex_);
  contexts_.push_back(&context);
  thread_.wake(false); // It starts with the first.
}

void Proxy::prepare(Device &device) {
  if (!process_.host.threads) {
    throw Error(gpuccl_bad_parameter,
                "this call on a stream needs a thread on each rank: start MPI with "
                "MPI_THREAD_MULTIPLE, or set coll_gpuccl_progress_thread=1");
  }
  std::call_once(prepared_, acquaint_pml_with, device, process_.host);
  uses_mpi_ = true;
}

void Proxy::add(ProxyTask &task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(&task);
}

void Proxy::forget(const StreamContext &context) {
  const StatusPage &status_page = context.status_page;
  const std::lock_guard lock(mutex_);
  std::erase(contexts_, &context);
  std::erase_if(tasks_, [&](ProxyTask *task) {
    const Error *failure =
        &task->status_page == &status_page ? status_page.communicator.failure() : nullptr;
    if (failure != nullptr) {
      task->abandon(*failure);
    }
    return &task->status_page == &status_page;
  });
}

void Proxy::tick() {
  const std::lock_guard lock(mutex_);
  for (StreamContext *context : contexts_) {
    StatusPage *const status_page = &context->status_page;
    const auto awaited = [&] {
      std::vector<int> ranks;
      for (ProxyTask *task : tasks_) {
        std::ranges::copy(&task->status_page == status_page ? task->awaited() : std::vector<int>(),
                          std::back_inserter(ranks));
      }
      return ranks;
    };
    attempt(status_page->communicator, [&] { status_page->attend(awaited); });
  }
  deadlocks_.advance(contexts_);
}

Proxy::Load Proxy::advance_tasks() {
  Load load = Load::none;
  const std::lock_guard lock(mutex_);
  std::erase_if(tasks_, [&](ProxyTask *task) {
    Communicator &communicator = task->status_page.communicator;
    const Error *const failure = communicator.failure();
    attempt(communicator, [&] {
      if (failure != nullptr) {
        task->status_page.check();
        task->abandon(*failure);
      } else {
        load = std::max(load, task->advance()       ? Load::moving
                              : task->is_expected() ? Load::expected
                                                    : Load::none);
      }
    });
    return failure != nullptr;
  });
  return load;
}

Proxy::Load Proxy::advance() {
  if (const auto now = std::chrono::steady_clock::now();
      now - last_tick_ >= ProgressThread::proxy_period) {
    last_tick_ = now;
    tick();
  }
  if (uses_mpi_) {
    thread_.move_to("");
  }
  const Load load = advance_tasks();
  // Also between calls: peers may need this rank's last messages, or ask after it.
  if (uses_mpi_) {
    process_.host.progress();
    try {
      process_.network.poll();
    } catch (const std::exception &error) {
      process_.warn("The network of calls on streams has a fault", error.what());
    }
  }
  return load;
}

} // namespace gpuccl::stream

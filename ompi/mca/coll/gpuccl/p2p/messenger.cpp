#include "p2p/messenger.hpp"

#include "core/guarded.hpp"
#include "plan/schedule/cost_model.hpp"

namespace gpuccl::p2p {
namespace {

unsigned served_by(const gpuccl_host &host, std::optional<bool> wanted) {
  if (wanted) {
    return *wanted ? ~0U : 0;
  }
  return ~((host.takes_cuda_memory ? bit_of(Backend::cuda) : 0) |
           (host.takes_rocm_memory ? bit_of(Backend::hip) : 0));
}

} // namespace

Messenger::Messenger(Process &process, const gpuccl_pml &pml,
                     std::unique_ptr<SharedSegment> mailbox, const Settings &settings,
                     std::optional<bool> wanted)
    : process(process), pml(pml), zero_copy(settings.zero_copy),
      links(process, this->pml, std::move(mailbox), settings.layout),
      served_(served_by(process.host, wanted)) {}

bool Messenger::look_for_runtime() {
  if (!watching_ && (process.runtimes.find_in_use() & served_) != 0) {
    watching_ = true;
  }
  return watching_;
}

BufferLocation Messenger::locate(const Block &block) {
  const auto [low, high] = block.range();
  if (block.bytes() == 0 || is_ordinary_memory(low, high) || !look_for_runtime()) {
    return {};
  }
  Locator locator(process.runtimes);
  const BufferLocation location = block.locate(process.host, locator);
  return location.on_device() && serves(location.runtime->backend()) ? location : BufferLocation{};
}

// Counted first, so that no other thread can find none and start to accept offers.
bool Messenger::begin_unwatched(const std::atomic<bool> &watches) {
  if (watches) {
    return false;
  }
  count_unwatched(1);
  const bool is_too_late = watches;
  if (is_too_late) {
    count_unwatched(-1);
  }
  return !is_too_late;
}

bool Messenger::may_meet_token(const gpuccl_posting &wanted, gpuccl_form form,
                               gpuccl_p2p_route &route) {
  route.unwatched = begin_unwatched(form == gpuccl_blocking ? uses_device_ : watching_);
  return !route.unwatched && (wanted.peer == gpuccl_any_peer ||
                              pml.local_peer(wanted.comm, wanted.peer) != gpuccl_remote_peer);
}

// With no runtime, a plain send or receive is the PML's, whatever its buffer.
gpuccl_p2p_route Messenger::route(const gpuccl_posting &posting, gpuccl_form form) {
  if (!look_for_runtime()) {
    if (posting.mode == gpuccl_standard_send && form != gpuccl_persistent) {
      return {};
    }
    if (posting.mode == gpuccl_any_receive && posting.matched == nullptr &&
        begin_unwatched(watching_)) {
      return {nullptr, true};
    }
  }
  return route_by_buffer(posting, form);
}

gpuccl_p2p_route Messenger::route_by_buffer(const gpuccl_posting &posting, gpuccl_form form) {
  Block block{static_cast<char *>(posting.data), posting.count, posting.type, {}};
  process.host.describe_type(posting.type, &block.type);
  const BufferLocation location = locate(block);
  if (location.on_device() && !uses_device_) {
    uses_device_ = true;
  }
  gpuccl_p2p_route route{};
  if (posting.mode == gpuccl_any_receive) {
    if (location.on_device() || posting.peeked != nullptr ||
        (posting.matched == nullptr && may_meet_token(posting, form, route))) {
      route.message = messages_.make<Receive>(*this, posting, block, location);
    }
  } else if (location.on_device() || looks_like_token(posting, block.bytes()) ||
             (form == gpuccl_persistent ? watching_.load() : queued_sends > 0)) {
    route.message = messages_.make<Send>(*this, posting, block, location);
  } else if (form == gpuccl_persistent) {
    has_unwatched_sends = true;
  }
  return route;
}

Gpu *Messenger::find_gpu(const Location &location) {
  try {
    if (Gpu *const gpu = process.local.gpu_for(location)) {
      if (std::exchange(generation_, gpu->generation()) != gpu->generation()) {
        packer_.emplace(process, gpu, Queue::aside);
      }
      if (packer_->gpu() != nullptr && unwatched_ == 0) {
        links.accept_offers(*gpu);
      }
      return packer_->gpu();
    }
    process.warn(offer_loss, "this process has buffers on more than one GPU or context");
  } catch (const DeviceError &error) {
    process.warn(offer_loss, error.what());
  }
  return nullptr;
}

void Messenger::mark_stream(Message &message, std::optional<StreamPosition> &shared, bool asks) {
  std::optional<StreamPosition> own;
  std::optional<StreamPosition> &position = message.gpu() != nullptr ? shared : own;
  if (!position) {
    StreamPosition made = position_on(message.gpu(), message.location());
    made.set(asks || message.gpu() == nullptr);
    position = std::move(made);
  }
  message.follow(*position);
}

void Messenger::drop_queue_if_empty(const gpuccl_posting &send) {
  if (const auto queue = queues_.find({send.comm, send.peer}); queue->second.empty()) {
    queues_.erase(queue);
  }
}

std::chrono::steady_clock::time_point Messenger::now() {
  return now_ ? *now_ : now_.emplace(std::chrono::steady_clock::now());
}

template <class Step> bool Messenger::attempt(Message &message, Step step) {
  Message::Step result = Message::Step::done;
  const int error = guarded(process.host, &process.report, message.communicator(), [&] {
    result = step();
    return 0;
  });
  if (result == Message::Step::done) {
    finish(message, error);
  } else if (result == Message::Step::awaits_pml && process.host.threads) {
    message.waiting = waiting_.insert(waiting_.end(), &message);
  }
  return result == Message::Step::poll_again;
}

void Messenger::finish(Message &message, int error) {
  if (error != 0) {
    std::erase(unlaunched_, &message);
  }
  message.finish(error);
  finished_.push_back(&message);
}

void Messenger::launch() {
  if (unlaunched_.empty()) {
    return;
  }
  uint64_t ticket = 0;
  const int error = guarded(process.host, &process.report, nullptr, [&] {
    ticket = packer_->launch();
    return 0;
  });
  for (Message *message : std::exchange(unlaunched_, {})) {
    if (error == 0) {
      message->launched(ticket);
    } else {
      std::erase(polled_, message);
      finish(*message, error);
    }
  }
  if (error != 0) {
    packer_->forget_copies();
  }
}

// Without the lock, since a request's callback may do anything.
size_t Messenger::complete_finished(Lock &held) {
  now_.reset();
  if (!polled_.empty() && !busy_.load(std::memory_order_relaxed)) {
    busy_ = true;
  }
  size_t completed = 0;
  while (!finished_.empty()) {
    std::array<Message *, 32> some;
    const size_t count = std::min(finished_.size(), some.size());
    std::copy_n(finished_.end() - static_cast<ptrdiff_t>(count), count, some.begin());
    finished_.resize(finished_.size() - count);
    const bool more = !finished_.empty();
    held = {};
    for (Message *message : std::span(some).first(count)) {
      pml.complete(message, &message->outcome);
    }
    completed += count;
    if (!more) {
      break;
    }
    held = lock();
  }
  return completed;
}

void Messenger::start(std::span<gpuccl_p2p_message *const> messages, bool blocks) {
  Lock held = lock();
  const Activity before = std::exchange(activity_, Activity::starting);
  size_t bytes = 0;
  for (gpuccl_p2p_message *handle : messages) {
    bytes += static_cast<Message &>(*handle).bytes();
  }
  // A short one can wait for the next pass, and shares its question and its launch with the others.
  const bool is_first_send = polled_.empty() && static_cast<Message &>(*messages[0]).sends();
  const bool is_urgent =
      blocks || is_first_send || messages.size() > 1 || cost::own_launch_pays(bytes);
  std::optional<StreamPosition> shared_position;
  for (gpuccl_p2p_message *handle : messages) {
    auto &message = static_cast<Message &>(*handle);
    if (attempt(message, [&] {
          message.start();
          // The PML gets it first, so that the peer need not wait for the runtime's answer.
          Message::Step step = message.advance();
          if (message.on_device() && step != Message::Step::done) {
            message.spoil(guarded(process.host, &process.report, message.communicator(), [&] {
              mark_stream(message, shared_position, is_urgent);
              return 0;
            }));
            step = step == Message::Step::poll_again ? message.advance() : step;
          }
          return step;
        })) {
      polled_.push_back(&message);
    }
  }
  if (before == Activity::none && is_urgent) {
    launch();
  }
  activity_ = before;
  complete_finished(held);
}

void Messenger::notice(Message &message, size_t bytes) {
  if (message.notice(bytes)) {
    const std::lock_guard guard(noticed_mutex_);
    noticed_.push_back(&message);
    busy_.store(true, std::memory_order_release);
  }
}

void Messenger::take_noticed() {
  if (!waiting_.empty()) {
    waiting_.splice(waiting_.end(), waiting_, waiting_.begin());
  }
  Message *const missed =
      !waiting_.empty() && waiting_.back()->look_for_completion() ? waiting_.back() : nullptr;
  const std::lock_guard guard(noticed_mutex_);
  if (missed != nullptr) {
    noticed_.push_back(missed);
  }
  for (Message *message : noticed_) {
    if (const auto place = std::exchange(message->waiting, std::nullopt)) {
      waiting_.erase(*place);
    }
    polled_.push_back(message);
  }
  noticed_.clear();
  busy_.store(false, std::memory_order_relaxed);
}

size_t Messenger::advance() {
  constexpr unsigned polls_per_sweep = 64;
  if (!busy_.load(std::memory_order_acquire) &&
      !(process.host.threads && watching_ && ++polls_ % polls_per_sweep == 0)) {
    return 0;
  }
  Lock held = process.host.threads ? Lock(mutex_, std::try_to_lock) : Lock();
  if ((process.host.threads && !held) || activity_ != Activity::none) {
    return 0;
  }
  activity_ = Activity::advancing;
  may_ask_ = true;
  take_noticed();
  size_t kept = 0;
  // By index, as the PML may have another component start a message meanwhile.
  for (size_t index = 0; index < polled_.size(); ++index) { // NOLINT(modernize-loop-convert)
    Message &message = *polled_[index];
    if (attempt(message, [&] { return message.advance(); })) {
      polled_[kept++] = &message;
    }
  }
  polled_.resize(kept);
  launch();
  activity_ = Activity::none;
  return complete_finished(held);
}

void Messenger::cancel(Message &message) {
  const Lock held = lock();
  message.cancel();
}

gpuccl_probed Messenger::probe(const gpuccl_posting &wanted, bool takes) {
  const Lock held = lock();
  return unexpected.probe(wanted, takes);
}

} // namespace gpuccl::p2p

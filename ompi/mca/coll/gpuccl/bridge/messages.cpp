#include "bridge/engine.hpp"
#include "p2p/bridge.h"

namespace gpuccl::p2p {
namespace {

/// From gpuccl_p2p_announce() until there is an engine.
SharedSegment *announced_mailbox = nullptr;

Messenger &messenger() { return *engine->messenger; }

Message &message_of(gpuccl_p2p_message *handle) { return static_cast<Message &>(*handle); }

} // namespace
} // namespace gpuccl::p2p

using namespace gpuccl;

const void *gpuccl_p2p_announce(size_t *bytes) {
  static constexpr SegmentAddress none{};
  delete std::exchange(p2p::announced_mailbox, p2p::Links::make_mailbox().release());
  *bytes = sizeof none;
  return p2p::announced_mailbox != nullptr ? &p2p::announced_mailbox->address() : &none;
}

bool gpuccl_p2p_open(const gpuccl_pml *pml) {
  std::unique_ptr<SharedSegment> mailbox(std::exchange(p2p::announced_mailbox, nullptr));
  guarded(nullptr, [&] {
    // Peers may open the mailbox of a rank that has this off. It never accepts an offer.
    engine->messenger.emplace(engine->process, *pml, std::move(mailbox), Settings::read(),
                              ProcessSettings::read().p2p);
    return 0;
  });
  return engine->messenger && engine->messenger->serves(Backend::cpu);
}

int gpuccl_p2p_prepare(const gpuccl_posting *posting, gpuccl_form form, gpuccl_p2p_route *route) {
  return guarded(nullptr, [&] {
    *route = p2p::messenger().route(*posting, form);
    return 0;
  });
}

void gpuccl_p2p_end_unwatched() {
  if (engine != nullptr) {
    p2p::messenger().end_unwatched();
  }
}

void gpuccl_p2p_start(gpuccl_p2p_message *const *messages, size_t count, bool blocks) {
  p2p::messenger().start({messages, count}, blocks);
  for (gpuccl_p2p_message *message : std::span(messages, count)) {
    while (p2p::message_of(message).holds_caller()) {
      engine->process.host.progress();
    }
  }
  // So that a send that is being packed leaves while the program computes.
  if (!blocks && engine->process.host.threads && engine->thread &&
      p2p::messenger().queued_sends > 0) {
    engine->thread->wake(false);
  }
}

void gpuccl_p2p_notice(gpuccl_p2p_message *message, size_t bytes) {
  p2p::messenger().notice(p2p::message_of(message), bytes);
}

void gpuccl_p2p_cancel(gpuccl_p2p_message *message) {
  p2p::messenger().cancel(p2p::message_of(message));
}

void gpuccl_p2p_discard(gpuccl_p2p_message *message) {
  p2p::messenger().discard(p2p::message_of(message));
}

bool gpuccl_p2p_takes_probe(const gpuccl_posting *wanted, gpuccl_p2p_route *route) {
  *route = {};
  return p2p::messenger().may_meet_token(*wanted, gpuccl_blocking, *route);
}

int gpuccl_p2p_probe(const gpuccl_posting *wanted, bool takes, gpuccl_probed *probed) {
  return guarded(nullptr, [&] {
    *probed = p2p::messenger().probe(*wanted, takes);
    return 0;
  });
}

bool gpuccl_p2p_serves(const char *backend) {
  if (engine == nullptr || !engine->messenger) {
    return false;
  }
  const Backend named = backend == name_of(Backend::cuda) ? Backend::cuda : Backend::hip;
  try {
    return p2p::messenger().serves(named) && load_runtime(named).device_count() > 0;
  } catch (const DeviceError &) {
    return false; // It was not built, or this machine lacks that vendor's driver.
  }
}

bool gpuccl_p2p_is_on_device(const void *data, size_t count, void *type) {
  if (engine == nullptr || !engine->messenger || !p2p::messenger().serves(Backend::cpu)) {
    return false;
  }
  // Memory that cannot be made out is left to a send, which says why.
  try {
    Block block{static_cast<char *>(const_cast<void *>(data)), count, type, {}};
    engine->process.host.describe_type(type, &block.type);
    return p2p::messenger().locate(block).on_device();
  } catch (const std::exception &) {
    return true;
  }
}

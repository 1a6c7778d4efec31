#include "transport/net/engine_flushes.hpp"

#include "kernels/protocols/signal.hpp"

#include <atomic>

namespace gpuccl::net {
namespace {

/// After those of the transports.
constexpr size_t own_registration = kind_names.size();

/// All transports share a block's words and its copy engine, so their flushes end in this order.
std::atomic<uint64_t> last_flush = 0;

} // namespace

void EngineFlushes::prepare(PoolBlock &block) {
  if (std::shared_ptr<void> &words = block.registration(own_registration); words == nullptr) {
    words = std::make_shared<Allocation>(*block.device(), 2 * sizeof(uint64_t), MemoryKind::pinned);
    *words_of(block) = 0;
  }
}

uint64_t *EngineFlushes::words_of(PoolBlock &block) {
  return reinterpret_cast<uint64_t *>(
      static_cast<Allocation *>(block.registration(own_registration).get())->get());
}

RequestHandle EngineFlushes::start(int peer, Span span) {
  CopyEngine &engine = span.device()->copy_engine();
  uint64_t *const words = words_of(*span.block);
  engine.copy({span.data + span.bytes - 1, reinterpret_cast<char *>(words + 1), 1});
  const uint64_t number = ++last_flush;
  engine.write_after(words, number);
  return pending_.emplace_back(
      std::make_shared<NetRequest>(NetRequest{peer, number, std::move(span)}));
}

void EngineFlushes::poll() {
  pending_.remove_if([](const RequestHandle &flush) {
    return bool(flush->done = acquire(words_of(*flush->span.block)) >= flush->tag);
  });
}

} // namespace gpuccl::net

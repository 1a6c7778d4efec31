// Runs the collectives that no kernel can, such as those with the program's own operation, in the
// proxy's thread. The kernel sends it the name of a call and the input, and receives the result.
#pragma once

#include "core/kept_call.hpp"
#include "exec/stock_run.hpp"
#include "stream/proxy_fifo.hpp"
#include "stream/proxy_task.hpp"

namespace gpuccl::stream {

class HostTask final : public ProxyTask {
public:
  HostTask(StatusPage &status_page, Gpu &gpu) : ProxyTask(status_page), fifo_(gpu) {}

  /// The first message is empty, and has that name as its tag. Then come the blocks that are not
  /// empty. The result comes likewise, with its empty message last.
  [[nodiscard]] P2pConnection connection(bool sends) const {
    return fifo_.connection(Wait::unknown_peer, sends);
  }
  Registry<const KeptCall> calls;

  bool advance() override;
  void abandon(const Error &failure) override;
  std::vector<int> awaited() override;

private:
  /// One of the call's buffers, as the bytes of its blocks in a row.
  struct Packed {
    std::vector<ptrdiff_t> counts;
    std::vector<ptrdiff_t> starts;
    size_t bytes = 0;
    std::unique_ptr<char[]> data;
    /// For an operation that needs the datatype's own layout.
    ElementBuffer elements;
  };

  struct Run {
    std::shared_ptr<const KeptCall> kept;
    std::array<Packed, 2> buffers;
    /// The same call on those.
    gpuccl_call call{};
    std::optional<Collective> collective;
    std::unique_ptr<StockRun> stock;
    /// Of the input, and then of the result.
    size_t moved = 0;
    size_t next_block = 0;
    bool has_result = false;
    Report::Clock::time_point started{};
  };

  void begin(uint32_t name);
  void lay_out(const Outline &outline, Side side);
  bool collect();
  bool compute();
  bool deliver();

  const gpuccl_host &host_ = status_page.communicator.process.host;
  ProxyFifo fifo_;
  std::shared_ptr<Run> run_;
};

} // namespace gpuccl::stream

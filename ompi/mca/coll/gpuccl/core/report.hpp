// Which path each call took, and for how long.
#pragma once

#include "core/bridge.h"
#include "device/device.hpp"
#include "plan/algorithms/algorithm.hpp"
#include "transport/net/transport.hpp"

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>

namespace gpuccl {

/// Ways in which bytes reach another rank, as bits. A communicator loses those that fail.
enum Transport : uint16_t {
  /// Kernels read and write the program's own buffers.
  zero_copy = 1,
  arena = 2,
  /// Shared host memory.
  shm = 4,
  /// A host copy that the stock component works on.
  staged = 8,
  /// It carries a schedule's messages, to an arena or to shared memory.
  copy_engine = 16,
  /// No transport, but it can fail as they do.
  executor = 32,
  /// Kernels pack device buffers into host memory, where the host's executor works on them.
  packed = 64,
  /// One kernel does both, with flags in the data.
  lines = 128,
  /// Between nodes, in the order of net::Kind.
  first_network = 256,
  /// The NIC reads and writes device memory.
  gpudirect = first_network << net::kind_names.size(),
};

inline unsigned transport_of(net::Kind kind) { return first_network << static_cast<int>(kind); }

std::string transport_names(unsigned transports);
/// Such as "gpuccl: iallreduce", for the report and for profilers.
const char *title_of(gpuccl_kind kind, gpuccl_form form);

struct Path {
  Algorithm algorithm = Algorithm::stock;
  Backend backend = Backend::cpu;
  uint16_t transports = 0;
  /// Only a schedule has these.
  Protocol protocol = Protocol::simple;
  uint8_t channels = 0;
  /// Where ranks across nodes share GPUs: that of their leaders, as a leader knows it.
  Algorithm between_gpus = Algorithm::automatic;
  /// A call has taken it.
  bool taken = true;
};

/// What one line of the report is about.
struct ReportKey {
  static ReportKey of(const gpuccl_call &call, Path path) {
    return {static_cast<uint8_t>(call.kind), static_cast<uint8_t>(call.form), path};
  }
  static ReportKey of_message(bool sends, gpuccl_form form, Path path) {
    return {static_cast<uint8_t>(gpuccl_kinds + (sends ? 1 : 0)), static_cast<uint8_t>(form), path};
  }
  /// Such as "gpuccl: allreduce fused device=cuda transports=zero-copy".
  [[nodiscard]] std::string text() const;

  /// After the collectives come receives and sends.
  uint8_t kind;
  uint8_t form;
  Path path;
};

/// This process's.
class Report {
public:
  using Clock = std::chrono::steady_clock;
  struct Line {
    ReportKey key{};
    uint64_t calls = 0;
    uint64_t bytes = 0;
    Clock::duration time{};
  };

  explicit Report(bool counting) : counting_(counting) {}

  [[nodiscard]] bool counting() const { return counting_; }
  /// The clock is read only while it counts.
  [[nodiscard]] Clock::time_point now() const {
    return counting_ ? Clock::now() : Clock::time_point();
  }
  void note(ReportKey key, size_t bytes, Clock::duration time);
  /// For a call on a stream, whose time is known only later.
  void add_time(ReportKey key, Clock::duration time);
  [[nodiscard]] std::vector<Line> lines();

  [[nodiscard]] std::string last_path() const;
  /// For a tuner: the machine that the last plan was made for.
  void note_plan(std::string text);
  [[nodiscard]] std::string last_plan();
  void note_error(std::string text);
  [[nodiscard]] std::string last_error();

private:
  using PackedKey = std::array<uint8_t, sizeof(ReportKey)>;

  void add(const Line &more);

  bool counting_;
  std::atomic<uint64_t> last_ = 0;
  std::string last_plan_;
  std::string last_error_;
  std::mutex mutex_;
  std::map<PackedKey, Line> lines_;
};

} // namespace gpuccl

// Finds the back ends. A GPU plug-in is opened only once the program has loaded that vendor's
// runtime, so a host-only program never starts one.
#pragma once

#include "device/device.hpp"

#include <atomic>
#include <mutex>

namespace gpuccl {

/// Where gpuccl's library, plug-ins and messages are installed.
std::string library_directory();

/// That symbol of a GPU's or a network's back end. Throws with the reason if there is none.
void *load_plugin(const std::string &name, const char *symbol);

/// Opens the back end, whether or not the program uses it. Throws with the reason if it cannot.
Runtime &load_runtime(Backend backend);

/// The first GPU back end that has a device, or else the CPU's.
Runtime &best_runtime();

/// Whether that range is in the program's static data, its heap or this thread's stack, where no
/// runtime puts device memory. It is far quicker to say than a runtime's answer.
bool is_ordinary_memory(const char *low, const char *high);

constexpr unsigned bit_of(Backend backend) { return 1U << static_cast<unsigned>(backend); }

class Runtimes {
public:
  /// Looks for runtimes that were loaded since `seen` was taken. True if there may be new ones.
  bool refresh(uint64_t seen);
  [[nodiscard]] uint64_t seen() const { return libraries_seen_.load(std::memory_order_acquire); }
  /// The same, but several times as quick, as it may miss one that was loaded in this tick of the
  /// system's clock. Such a one has no memory yet: starting a GPU takes many ticks.
  bool refresh_for_memory(uint64_t seen);
  /// After that, as bits: the runtimes that the program has loaded, and the CPU's if it
  /// has memory of that.
  unsigned find_in_use();
  /// Throws for memory that is not the host's, if the program uses a runtime that gpuccl cannot.
  [[nodiscard]] Location locate(const void *address) const;
  /// As a runtime's, or the CPU back end's if the program has no GPU.
  Location current(Stream stream);

private:
  struct Vendor {
    Backend backend;
    std::string_view library;
    std::atomic<Runtime *> runtime = nullptr;
    std::atomic<bool> seen = false;
    /// Why its back end does not load. It is set before the flag.
    std::string failure{};
    std::atomic<bool> failed = false;
  };

  void load_back_ends(uint64_t libraries);

  std::array<Vendor, 2> vendors_{{{Backend::cuda, "libcuda.so"}, {Backend::hip, "libamdhip64"}}};
  std::atomic<uint64_t> libraries_seen_ = 0;
  /// The time of the last look, by the coarse clock.
  std::atomic<int64_t> last_look_ = 0;
  std::mutex mutex_;
};

/// For one moment, in which no memory is freed. It asks once about buffers in one allocation.
class Locator {
public:
  explicit Locator(Runtimes &runtimes) : runtimes_(runtimes) {}

  Location locate(const char *address) {
    for (const Location &known : recent_) {
      if (known.covers(address, 1)) {
        return known;
      }
    }
    // Host memory has no known ends, but a page is all of one kind.
    const uintptr_t page = reinterpret_cast<uintptr_t>(address) / page_bytes;
    const Location found = page != host_page_ ? ask_runtimes(address) : Location{};
    if (found.runtime == nullptr) {
      host_page_ = page;
      return found;
    }
    return recent_[++lookups_ % recent_.size()] = found;
  }

private:
  Location ask_runtimes(const char *address);

  Runtimes &runtimes_;
  bool refreshed_ = false;
  std::array<Location, 2> recent_{};
  uintptr_t host_page_ = UINTPTR_MAX;
  unsigned lookups_ = 0;
};

} // namespace gpuccl

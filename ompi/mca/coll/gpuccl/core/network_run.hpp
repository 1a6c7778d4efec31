// Takes one call across nodes. A small one runs on the host at once, since its messages are the
// same whatever the memory. For a large one the ranks vote: on host buffers only it goes to the
// stock component, and on plain device buffers only, to the GPU's executor. Where ranks share
// GPUs, only their leaders cross.
#pragma once

#include "core/call.hpp"
#include "exec/exchange.hpp"
#include "exec/packed_run.hpp"
#include "exec/schedule_run.hpp"
#include "plan/network_plan.hpp"

#include <chrono>

namespace gpuccl {

class HierarchicalRun;
class MatesStage;

/// One run of a call. Any thread may call, and nothing waits.
class NetworkRun {
public:
  NetworkRun(Communicator &communicator, const NetworkPlan &plan, Call &call, CallId id);
  NetworkRun(const NetworkRun &) = delete;
  NetworkRun &operator=(const NetworkRun &) = delete;
  ~NetworkRun();

  /// Sets the call's path or error with its outcome. By then it has given back its turn and
  /// messages.
  Call::Outcome advance(bool polls_network);

  struct Standing {
    uint64_t activity;
    std::vector<int> awaited;
  };
  /// For a call that has waited long. Nothing if another thread is advancing one.
  std::optional<Standing> look_around();

private:
  enum class Stage : uint8_t {
    begin,
    order,
    vote,
    topology,
    number,
    turn,
    connect,
    confirm,
    run,
    drain
  };

  /// Each returns the next stage, or its own while it has to wait.
  Stage step();
  Stage begin();
  void prepare_early();
  Stage decide(uint64_t votes);
  Stage choose_on_device();
  bool start_stages();
  Stage connect();
  Stage confirm(uint64_t votes);
  Stage start_on_host();
  bool start_alone();
  HostPeer *find_host_peer();
  void prepare_kernel(Connections &connections, const SlotOptions &slot_options,
                      const ScheduleLaunch::DirectMemory &direct);
  void prepare_on_connections();
  bool advance_run();

  [[nodiscard]] bool suits_device_run() const;
  /// False if a reset has taken the node's connections away.
  [[nodiscard]] bool has_own_connections() const;
  [[nodiscard]] uint64_t ballot() const;
  void set_host_path();
  void set_path(const std::optional<Scheduled> &scheduled, bool on_gpu, unsigned transports);

  void end_turn();
  bool drained();
  void clear();

  Communicator &communicator_;
  Cluster &cluster_ = *communicator_.cluster();
  Node &node_ = communicator_.node;
  const NetworkPlan &plan_;
  Call &call_;
  CallId id_;
  Stage stage_ = Stage::begin;
  Call::Outcome outcome_ = Call::Outcome::pending;

  std::optional<Packer> packer_;
  std::optional<MessageContext> context_;
  std::optional<Vote> vote_;
  /// Nothing if no other call can want the connections.
  std::optional<uint64_t> turn_;
  /// Of the first vote.
  uint64_t votes_ = 0;
  std::optional<Scheduled> on_device_;
  /// Those that its kernel is on.
  Connections *connections_ = nullptr;
  std::optional<ScheduleRun> device_run_;
  std::optional<PackedRun> packed_run_;
  std::optional<Exchange> exchange_;
  std::unique_ptr<MatesStage> mates_stage_;
  HostPeer *host_peer_ = nullptr;
  std::unique_ptr<HierarchicalRun> hierarchical_run_;
  std::chrono::steady_clock::time_point failed_at_;
};

} // namespace gpuccl

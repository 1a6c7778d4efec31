// Turns one communicator's calls into jobs of a stream's kernel.
#pragma once

#include "plan/algorithms/stream_round.hpp"
#include "plan/network_plan.hpp"
#include "stream/p2p_writer.hpp"
#include "stream/regions.hpp"
#include "stream/request.hpp"
#include "stream/staging_copies.hpp"

namespace gpuccl::stream {

/// What the communicators of one launch share.
struct Launch {
  Launch(const gpuccl_host &host, ResourceTracker &tracker, Regions &regions, bool in_graph,
         uint64_t number)
      : regions(regions), in_graph(in_graph), number(number), copies(host, tracker, holdings) {}

  Regions &regions;
  const bool in_graph;
  /// Counts the process's, from 1.
  const uint64_t number;
  Holdings holdings;
  StagingCopies copies;
  ProgramWriter writer{static_cast<uint16_t>(number)};
  bool needs_proxy = false;
  /// Its calls, while the report counts.
  std::vector<ReportKey> reported;
};

class JobWriter {
public:
  /// Its targets must be connected.
  JobWriter(StreamContext &context, Launch &launch) : context_(context), launch_(launch) {}

  void add(const Request &request);
  void finish();

private:
  [[nodiscard]] Signature with_placing(Signature signature, bool in_place) const;

  void add_collective(const Collective &collective);
  void add_scaled(const Collective &collective, const gpuccl_factor &factor);

  bool add_node_schedule(const Collective &collective);
  ScheduleCall place_for_schedule(const Collective &collective, const ScheduleShape &shape,
                                  size_t block_bytes);
  void add_schedule(const ScheduleLaunch &schedule, const Signature &signature,
                    uint32_t proxy_operation);
  void add_all_pairs(const Collective &collective);
  std::span<char> place_for_round(const Collective &collective, Side side, int index);
  /// Returns the transport.
  unsigned add_round(const RoundRequest &request, const Signature &signature);
  bool show(std::span<Leg> legs) const;
  void add_across_nodes(const Collective &collective);
  void add_exchange(const Collective &collective, const NetworkPlan &plan);
  /// Fills in what the operation has of the launch. Returns the transports.
  unsigned add_carried(ScheduleCarrier::Operation operation, const ScheduleCall &call,
                       const SlotOptions &slot_options, bool may_go_direct);
  void add_host_task(const Collective &collective);
  /// Returns the transport.
  unsigned add_post(const Post &post);
  void note(const Collective &collective, Path path);
  void note(ReportKey key, size_t bytes);
  void open_rounds();
  void expect(ProxyTask &task);

  [[nodiscard]] Connections &connections() const { return *to_everyone_.connections; }
  [[nodiscard]] StreamSerializer &serializer() const { return to_everyone_.serializers[0]; }
  [[nodiscard]] Backend backend() const { return context_.device->runtime().backend(); }

  StreamContext &context_;
  Launch &launch_;
  Communicator &communicator_ = context_.communicator;
  StreamContext::Target &to_everyone_ = context_.target(StreamContext::everyone);
  P2pWriter p2p_;
  bool has_rounds_ = false;
};

} // namespace gpuccl::stream

// Takes a communicator's calls through the engine: set up, offer, choose, bind, confirm, run.
// Whatever goes wrong before data moves, all ranks hear of it in a vote and start again with one
// transport fewer. Only draws_everyone() waits or throws, and any thread may call.
#pragma once

#include "engine/agenda.hpp"
#include "engine/bootstrap.hpp"
#include "engine/pipeline.hpp"
#include "engine/probe.hpp"
#include "engine/relay_run.hpp"
#include "engine/survey.hpp"

namespace gpuccl {

class Meeting {
public:
  Meeting(Process &process, gpuccl_communicator &communicator);
  Meeting(const Meeting &) = delete;
  Meeting &operator=(const Meeting &) = delete;
  ~Meeting();

  /// Whether set-up has shown that the stock component must do this kind of call.
  [[nodiscard]] bool leaves_to_stock(gpuccl_kind kind) const {
    return settled_.load(std::memory_order_acquire) && !error_ &&
           ((!node_.board && cluster_ == nullptr) ||
            node_.settings.algorithms[kind] == Algorithm::stock);
  }
  /// Whether all ranks are sure to come to that call. At its first use on a graph, it may wait.
  bool draws_everyone(const Collective &collective);
  [[nodiscard]] bool reproducible() const { return reproducible_; }
  /// The call must stay where it is until it has an outcome.
  void add(Call &call);
  void advance();

  /// For a call whose outcome is `for_cluster`.
  [[nodiscard]] Cluster &cluster() const { return *cluster_; }
  Node &node() { return node_; }

  /// For a call that has waited long: the ranks that it waits for. Fails if one is dead.
  std::vector<int> look_around(const Call &call);
  /// Fails its calls, now and from now on, on all ranks.
  void give_up(const Error &error);

private:
  enum class Stage : uint8_t { set_up, offer, choose, probe, survey, order, bind, confirm, run };

  /// Each returns the next stage, or its own while it has to wait.
  Stage step();
  Stage set_up();
  Stage offer();
  Stage choose();
  Stage repeat();
  Stage post_confirmation();
  Stage confirm();
  Stage start();
  Stage finish_job(Call::Outcome outcome);

  /// Settles the call, or puts it into the job, or leaves it for a later vote.
  void consider(Agreed &agreed);
  void deliver_from_board(const Agreed &agreed) const;
  /// False while the default stream still has work from before the calls.
  bool announce_order();
  [[nodiscard]] bool may_run_unconfirmed() const;
  [[nodiscard]] bool exposed() const { return (exposed_ranks_ >> node_.rank & 1) != 0; }
  bool advance_run();
  [[nodiscard]] Cluster *cluster_so_far() const;
  void fail(const Error &error);
  void clear_job();

  gpuccl_communicator &communicator_;
  /// It takes calls at all.
  const bool meets_;
  const bool reproducible_ = gpuccl_parameter_is_on("reproducible");
  std::optional<bool> graph_connected_;
  Node node_;
  std::shared_ptr<Cluster> cluster_;
  std::mutex mutex_;
  std::atomic<bool> settled_ = false;
  /// Ends every call from now on.
  std::optional<Error> error_;
  std::optional<Error> failure_;
  Stage stage_ = Stage::set_up;
  Agenda agenda_{node_};
  std::vector<Agreed *> job_;
  uint64_t offer_vote_ = 0;
  uint64_t ordered_vote_ = 0;
  /// Of the current job, or else of the last, which the next is likely to resemble.
  uint64_t exposed_ranks_ = 0;
  /// This rank is the job's only server, and all buffers are mapped.
  bool alone_ = false;
  std::unique_ptr<Bootstrap> bootstrap_;
  std::unique_ptr<Probe> probe_;
  std::unique_ptr<Survey> survey_;
  Replay replay_;
  std::optional<Binding> binding_;
  std::optional<Pipeline> pipeline_;
  std::optional<RelayRun> relay_;
  ScheduleRun *schedule_run_ = nullptr;
};

} // namespace gpuccl

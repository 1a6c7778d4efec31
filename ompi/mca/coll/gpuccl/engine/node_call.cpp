#include "engine/node_call.hpp"

#include "algorithms/patterns.hpp"
#include "engine/error.hpp"

namespace gpuccl {

NodeCall::NodeCall(Node &node, const Collective &collective, Reduction reduction)
    : node_(node), collective_(collective), reduction_(reduction) {}

std::optional<Path> NodeCall::path() const {
  return route_.way != Route::Way::stock ? std::optional(route_.path) : std::nullopt;
}

bool NodeCall::advance() {
  Board &board = *node_.board;
  if (board.failed()) {
    throw Error(gpuccl_failure, board.failure());
  }
  try {
    for (Stage next = step(); next != stage_; next = step()) {
      stage_ = next;
    }
  } catch (const Error &) {
    throw; // All ranks find these alike.
  } catch (const std::exception &error) {
    board.fail("on rank " + std::to_string(node_.rank) + ", " + error.what());
    throw;
  }
  return stage_ == Stage::over;
}

NodeCall::Stage NodeCall::step() {
  switch (stage_) {
  case Stage::offer: return offer();
  case Stage::choose: return node_.board->everyone_posted() ? choose() : stage_;
  case Stage::probe: return probe_->advance() ? Stage::offer : stage_;
  case Stage::order: return !node_.exposed || announce_order() ? Stage::bind : stage_;
  case Stage::bind: return binding_->try_bind() ? post_confirmation() : stage_;
  case Stage::confirm:
    return may_run_unconfirmed() ? start() : node_.board->everyone_posted() ? confirm() : stage_;
  case Stage::run:
    // A rank that ran unconfirmed must still see that vote end before it posts in the next.
    return node_.board->everyone_posted() && (relay_ ? relay_->advance() : pipeline_->advance())
               ? Stage::over
               : stage_;
  default: return stage_;
  }
}

NodeCall::Stage NodeCall::offer() {
  probe_.reset();
  binding_.reset();
  own_.emplace(collective_, reduction_, node_).post();
  offer_vote_ = node_.board->votes();
  if (node_.exposed) {
    announce_order(); // While the offer travels.
  }
  return Stage::choose;
}

NodeCall::Stage NodeCall::choose() {
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    offers_[rank] = node_.board->ballot<Offer>(rank);
  }
  choose_route(node_, offers(), route_);
  switch (route_.way) {
  case Route::Way::stock: return Stage::over;
  case Route::Way::with_vote: deliver_from_board(); return Stage::over;
  case Route::Way::probe: probe_.emplace(node_, own_->gpu(), offers()); return Stage::probe;
  default: break;
  }
  node_.exposed = route_.exposes(node_.rank);
  binding_.emplace(node_, *own_, offers(), route_, reduction_);
  return Stage::order;
}

// Our own kernels queue behind the program's. Only peers' need this query, which takes 1.4 µs.
bool NodeCall::announce_order() {
  if (!marked_ && own_->gpu() != nullptr) {
    mark_ = own_->gpu()->device().mark_default_stream();
    marked_ = true;
  }
  if (mark_ != nullptr && !mark_->passed()) {
    return false;
  }
  if (ordered_vote_ != offer_vote_) {
    node_.board->promise(Board::Counter::ordered, ordered_vote_ = offer_vote_, 0);
  }
  return true;
}

bool NodeCall::may_run_unconfirmed() const {
  const Confirmation &mine = binding_->confirmation();
  if (!route_.has_lone_binder() || !route_.servers.includes(node_.rank) || mine.lost != 0 ||
      mine.declines) {
    return false;
  }
  bool ordered = true;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    ordered &= rank == node_.rank ||
               node_.board->promised(Board::Counter::ordered, rank, offer_vote_).has_value();
  }
  return ordered;
}

NodeCall::Stage NodeCall::post_confirmation() {
  node_.board->post(binding_->confirmation());
  return Stage::confirm;
}

NodeCall::Stage NodeCall::confirm() {
  bool again = false;
  bool declined = false;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto confirmation = node_.board->ballot<Confirmation>(rank);
    if (confirmation.lost != 0) {
      node_.lose(confirmation.lost, rank == node_.rank, binding_->cause());
    }
    again |= confirmation.again || confirmation.lost != 0;
    declined |= confirmation.declines;
  }
  if (declined) {
    route_.way = Route::Way::stock;
    return Stage::over;
  }
  return again ? Stage::offer : start();
}

NodeCall::Stage NodeCall::start() {
  if (route_.way == Route::Way::relay) {
    relay_.emplace(node_, *own_, *binding_, reduction_);
  } else {
    list_transfers(route_.in_place);
    pipeline_.emplace(node_, *own_, route_, *binding_, reduction_).advance();
  }
  return Stage::run;
}

void NodeCall::list_transfers(bool in_place) {
  gpuccl::list_transfers({collective_.call.kind, node_.ranks(), own_->block_bytes(), in_place},
                         node_.transfers);
}

void NodeCall::deliver_from_board() {
  const size_t bytes = own_->block_bytes();
  const auto stride = static_cast<ptrdiff_t>(bytes);
  std::array<View, max_node_ranks> send;
  std::array<View, max_node_ranks> recv;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    send[rank] = {node_.board->attachment(rank, own_->bytes(send_side)), stride};
  }
  recv[node_.rank] = {own_->buffer(recv_side).first, stride};
  list_transfers(false);
  Launcher launcher(nullptr, reduction_);
  deliver(node_.transfers, node_.rank, {send, recv, 0, bytes}, launcher);
  launcher.finish();
}

} // namespace gpuccl

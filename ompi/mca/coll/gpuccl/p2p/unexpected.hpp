// Probes must give a token's true length, so they have to read it. This holds what they have taken
// from the PML for that, and all that the same rank sent before, in order. Under the Messenger's
// lock.
#pragma once

#include "p2p/links.hpp"

#include <list>

namespace gpuccl::p2p {

struct UnexpectedMessage {
  void *comm;
  gpuccl_outcome outcome;
  /// The PML's message. Null once it has been read.
  void *matched;
  Token content{};
};

class UnexpectedQueue {
public:
  UnexpectedQueue(const gpuccl_host &host, const gpuccl_pml &pml, const Links &links)
      : host_(host), pml_(pml), links_(links) {}

  /// The first that a receive would match.
  std::optional<UnexpectedMessage> take(const gpuccl_posting &wanted);
  gpuccl_probed probe(const gpuccl_posting &wanted, bool takes);

private:
  using Messages = std::list<UnexpectedMessage>;

  Messages::iterator find(const gpuccl_posting &wanted);
  gpuccl_probed ask_pml(const gpuccl_posting &wanted, bool takes) const;
  [[nodiscard]] bool may_be_token(void *comm, const gpuccl_outcome &outcome) const;
  void hold_up_to(void *comm, const gpuccl_outcome &last);
  gpuccl_outcome read(UnexpectedMessage &message) const;

  const gpuccl_host &host_;
  const gpuccl_pml &pml_;
  const Links &links_;
  Messages messages_;
};

/// Throws unless it is zero.
void check_pml(int result);

} // namespace gpuccl::p2p

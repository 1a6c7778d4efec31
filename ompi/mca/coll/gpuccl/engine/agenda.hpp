// Finds the calls that all ranks have pending. Ranks may start persistent calls in any order, and
// may have got further or less far, so each offers a list, and those on every list are agreed.
#pragma once

#include "engine/call.hpp"

namespace gpuccl {

class Agenda {
public:
  explicit Agenda(Node &node) : node_(node) {}

  void add(Call &call);
  /// Takes it off, and finishes it.
  void finish(Call &call, Call::Outcome outcome);
  void finish_if(Call::Outcome outcome, const std::function<bool(Call &)> &condition);
  [[nodiscard]] bool empty() const { return calls_.empty(); }

  void post();
  /// Whether the default stream has done what came before every call in the last post.
  [[nodiscard]] bool ordered() const;
  /// Once everyone has posted. The result has calls and offers, and lasts until the next post.
  std::span<Agreed> agree();

private:
  struct Reader {
    PostedOffer current;
    bool ended;
    void step();
  };

  [[nodiscard]] bool read_up_to(uint32_t key);

  Node &node_;
  /// By key.
  std::vector<Call *> calls_;
  std::vector<Call *> posted_;
  /// The same on all ranks. It moves past calls that some rank lacks, as a list has its limits.
  uint32_t lowest_key_ = 0;
  std::vector<Reader> readers_;
  std::vector<Agreed> agreed_;
};

} // namespace gpuccl

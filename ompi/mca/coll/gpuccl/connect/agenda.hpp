// Finds the calls that all ranks have pending. Ranks may start persistent calls in any order, and
// may have got further or less far, so each offers a list, and those on every list are agreed.
#pragma once

#include "core/call.hpp"

#include <deque>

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
  /// Whether no rank's offers differ from its last.
  [[nodiscard]] bool all_as_before() const;
  /// In place of agree(), if that holds and all this rank's calls were agreed last time.
  std::span<Agreed> agree_as_before();
  [[nodiscard]] size_t posted() const { return posted_.size(); }

private:
  struct Reader {
    PostedDescriptor current;
    bool ended;
    void step();
  };

  bool is_as_before(const CallDescriptor &first, std::span<const char> rest);
  /// Returns the ranks that lack it, as bits.
  [[nodiscard]] uint64_t read_up_to(uint32_t key);

  Node &node_;
  /// By key.
  std::deque<Call *> calls_;
  std::vector<Call *> posted_;
  /// The same on all ranks. It moves past calls that some rank lacks, as a list has its limits.
  uint32_t lowest_key_ = 0;
  /// The last post, and what else the launches that followed it depend on.
  std::vector<char> last_post_;
  std::vector<Reader> readers_;
  std::vector<Agreed> agreed_;
};

} // namespace gpuccl

// Lets the stock component do a call on device buffers, by giving it host copies. Ranks need not
// agree on this: those with host buffers call it as they are.
#pragma once

#include "engine/collective.hpp"
#include "memory/shadow.hpp"

namespace gpuccl {

class Staging {
public:
  static bool needed(const Collective &collective);

  explicit Staging(const Collective &collective);

  [[nodiscard]] Path path() const { return path_; }
  void copy_in() const;
  /// The call, on the host copies.
  [[nodiscard]] const gpuccl_call &call() const { return call_; }
  void copy_out() const;

private:
  Shadow send_shadow_;
  Shadow recv_shadow_;
  gpuccl_call call_;
  Path path_;
};

} // namespace gpuccl

// Waits for the connections that some requests lack, and fails their communicators together.
#pragma once

#include "stream/request.hpp"

#include <set>

namespace gpuccl::stream {

class Connector {
public:
  explicit Connector(std::span<const Request *const> requests) : requests_(requests) {}

  /// For the context of one of the requests.
  StreamContext::Target &need(StreamContext &context, int peer);
  /// Throws if one of their communicators has failed. `call` names the wait, should it stall.
  void connect(std::string_view call);
  /// Frees the ranks that wait for them.
  void give_up(const Error &error);

private:
  void throw_if_failed() const;

  std::span<const Request *const> requests_;
  std::set<std::pair<StreamContext *, StreamContext::Target *>> new_targets_;
};

} // namespace gpuccl::stream

// Gathers one communicator's sends and receives, and writes them as jobs of the kernel.
#pragma once

#include "engine/bridge.h"
#include "engine/program_writer.hpp"

#include <map>

namespace gpuccl::stream {

class MailWriter {
public:
  /// Those of one chute keep their order. `in` is as in a Wait.
  void add(Chute chute, uint8_t in, const Letter &letter, unsigned most_blocks = proxy_blocks);
  void write(ProgramWriter &writer, Status *status, const gpuccl_communicator &communicator) const;

private:
  /// The proxy's one thread keeps no more busy.
  static constexpr unsigned proxy_blocks = 4;

  struct Queued {
    Chute chute;
    std::vector<Letter> letters;
  };

  /// By peer, mailbox and direction.
  std::map<std::tuple<int, const Mailbox *, bool>, Queued> chutes_;
  unsigned most_blocks_ = 0;
};

} // namespace gpuccl::stream

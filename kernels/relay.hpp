// `direct` through the arenas. Block b of every rank works on the same tiles, in steps: use what
// arrived, push pieces to all peers, signal them. Steps alternate between two sets of boxes, and a
// peer's signal for one step is the credit for the boxes of the step before.
#pragma once

#include "kernels/reduce.hpp"
#include "kernels/signal.hpp"

namespace gpuccl {

/// A Team is the threads of one block: thread(), threads(), and all(), a barrier that ANDs.
template <class Op, class Team> class RelayBlock {
public:
  GPUCCL_SHARED RelayBlock(const Relay &relay, unsigned block) : relay_(relay), block_(block) {}

  /// False if a peer was late. The next run then carries on from there.
  [[nodiscard]] GPUCCL_SHARED bool run() const {
    uint64_t &resume_at = control(relay_.rank).resume_at[block_];
    const unsigned last = relay_.steps(block_);
    auto step = static_cast<unsigned>(larger(resume_at, relay_.epoch) - relay_.epoch);
    GPUCCL_ROLLED
    for (; step <= last && (step == 0 || arrived(step)); ++step) {
      work(step, last);
      if (step < last) {
        signal(step + 1);
      }
    }
    if (Team::thread() == 0) {
      resume_at = relay_.epoch + step;
    }
    return step > last;
  }

private:
  /// Where one rank's piece of a tile lies in the user's buffers.
  struct Span {
    uint64_t offset;
    unsigned bytes;
  };

  /// This rank's piece from everyone, into its own buffer and, in two shots, its peers' boxes.
  struct Gathered {
    const RelayBlock &block;
    unsigned step;
    uint64_t offset;
    unsigned sources;
    unsigned targets;

    [[nodiscard]] GPUCCL_SHARED const char *source(unsigned from) const {
      const Relay &relay = block.relay_;
      return from == relay.rank ? relay.send + offset : block.box(step - 1, from, relay.rank);
    }
    [[nodiscard]] GPUCCL_SHARED char *target(unsigned ahead) const {
      const Relay &relay = block.relay_;
      return ahead == 0 ? relay.recv + offset : block.box(step, relay.rank, block.peer(ahead));
    }
  };

  GPUCCL_SHARED void work(unsigned step, unsigned last) const {
    const bool two_shot = relay_.pattern == RelayPattern::two_shot;
    const bool second_shot = two_shot && step % 2 == 1;
    const unsigned next_tile = two_shot ? (step + 1) / 2 : step;
    const bool reduces = second_shot || (relay_.pattern == RelayPattern::one_shot && step > 0);
    if constexpr (!std::is_same_v<Op, Copy>) {
      if (reduces) {
        const Span mine = piece(next_tile - 1, relay_.rank);
        reduce<Op>(Gathered{*this, step, mine.offset, relay_.ranks, two_shot ? relay_.ranks : 1U},
                   mine.bytes, {0, mine.bytes, Team::thread(), Team::threads()});
      }
    }
    if (!second_shot) {
      copy_pieces(step, next_tile, step > 0 && !reduces, step < last);
    }
  }

  /// Drains the boxes of the last tile and pushes the next, with a group of threads for each peer.
  GPUCCL_SHARED void copy_pieces(unsigned step, unsigned tile, bool drains, bool pushes) const {
    const unsigned skipped = relay_.pattern == RelayPattern::exchange ? 0 : 1;
    const unsigned peers = relay_.ranks - skipped;
    unsigned threads = Team::threads();
    while (threads > 1 && threads * peers > Team::threads()) {
      threads /= 2;
    }
    GPUCCL_ROLLED
    for (unsigned pushing = drains ? 0 : 1; pushing < (pushes ? 2U : 1U); ++pushing) {
      GPUCCL_ROLLED
      for (unsigned i = Team::thread() / threads; i < peers; i += Team::threads() / threads) {
        const unsigned other = peer(i + skipped);
        const Span part = piece(pushing != 0 ? tile : tile - 1, other);
        const char *from =
            pushing != 0 ? relay_.send + part.offset : box(step - 1, other, relay_.rank);
        char *to = pushing != 0 && other != relay_.rank ? box(step, relay_.rank, other)
                                                        : relay_.recv + part.offset;
        if (other != relay_.rank || (pushing != 0 && from != to)) {
          copy<4>(from, to, part.bytes, {0, part.bytes, Team::thread() % threads, threads});
        }
      }
    }
  }

  [[nodiscard]] GPUCCL_SHARED Span piece(uint64_t own_tile, unsigned rank) const {
    uint64_t offset = (own_tile * relay_.blocks + block_) * relay_.tile_bytes();
    if (relay_.pattern == RelayPattern::two_shot) {
      offset = smaller(offset + uint64_t{rank} * relay_.piece_bytes, relay_.bytes);
    }
    const auto bytes =
        static_cast<unsigned>(smaller<uint64_t>(relay_.piece_bytes, relay_.bytes - offset));
    return {relay_.pattern == RelayPattern::exchange ? offset + rank * relay_.bytes : offset,
            bytes};
  }

  GPUCCL_SHARED void signal(unsigned step) const {
    Team::all(true);
    GPUCCL_ROLLED
    for (unsigned ahead = Team::thread() + 1; ahead < relay_.ranks; ahead += Team::threads()) {
      release(&control(peer(ahead)).arrived[block_][relay_.rank], relay_.epoch + step);
    }
  }

  [[nodiscard]] GPUCCL_SHARED bool arrived(unsigned step) const {
    bool here = true;
    GPUCCL_ROLLED
    for (unsigned ahead = Team::thread() + 1; here && ahead < relay_.ranks;
         ahead += Team::threads()) {
      const uint64_t *flag = &control(relay_.rank).arrived[block_][peer(ahead)];
      GPUCCL_ROLLED
      for (unsigned looks = 1; here && acquire(flag) < relay_.epoch + step; ++looks) {
        here = looks < relay_.patience;
      }
    }
    return Team::all(here);
  }

  [[nodiscard]] GPUCCL_SHARED unsigned peer(unsigned ahead) const {
    const unsigned rank = relay_.rank + ahead;
    return rank < relay_.ranks ? rank : rank - relay_.ranks;
  }
  [[nodiscard]] GPUCCL_SHARED ArenaControl &control(unsigned rank) const {
    return *reinterpret_cast<ArenaControl *>(relay_.arenas[rank]);
  }
  [[nodiscard]] GPUCCL_SHARED char *box(unsigned step, unsigned from, unsigned to) const {
    const unsigned index = (2 * block_ + step % 2) * relay_.ranks + from;
    return relay_.arenas[to] + sizeof(ArenaControl) + uint64_t{index} * relay_.piece_bytes;
  }

  const Relay &relay_;
  unsigned block_;
};

} // namespace gpuccl

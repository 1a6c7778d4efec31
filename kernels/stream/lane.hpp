// One lane of one collective. It deals only with the same lane of the other ranks. Every rank sends
// every other a header, which is also the credit for the lines of the call before.
#pragma once

#include "kernels/stream/lines.hpp"
#include "kernels/stream/watch.hpp"

namespace gpuccl::stream {

GPUCCL_SHARED bool has(uint64_t ranks, unsigned rank) { return (ranks >> rank & 1) != 0; }

template <class Team> class Lane {
public:
  GPUCCL_SHARED Lane(Status *status, const Crew &crew, const Round &round, unsigned index)
      : watch{status, round.kind, round.patience, true}, crew(crew), round(round), index(index),
        counts_(same_bits<Halves>(peek_vector(reinterpret_cast<const char *>(&kept())))) {}

  /// Takes the lane, and sends the headers' first seats. Pass the result to greeted().
  [[nodiscard]] GPUCCL_SHARED bool greet() const {
    const uint64_t free = Team::leads() ? claim(&kept().free) : 1;
    for_peers([&](unsigned peer) {
      const uint64_t bytes = !round.uneven              ? 0
                             : has(round.targets, peer) ? round.fold_bytes
                                                        : leg(peer).from_bytes;
      lines(outbox(peer), 0).write(0, same_bits<Vector>(Halves{{round.signature, bytes}}));
    });
    return free != 0;
  }

  /// Waits for the peers' first seats. False if the kernel must leave.
  [[nodiscard]] GPUCCL_SHARED bool greeted(bool was_free) const {
    bool going =
        was_free || Watch<Team>::fail(watch, Mistake::overlap, crew.rank, round.kind, 0, 0);
    for_peers([&](unsigned peer) { going = going && check_header(peer); });
    return going;
  }

  /// After a barrier that `going` came of. If it is false, a plain call carries on from `place`.
  GPUCCL_SHARED void close(bool going, uint64_t steps_taken, uint64_t place = 0) const {
    const bool pauses = !going && watch.status == nullptr;
    if (!pauses && calls() % calls_per_wipe < 2) {
      wipe();
    }
    if (!Team::leads()) {
      return;
    }
    if (!pauses) {
      // What later kernels send after a failure must not pass for this call's.
      kept().calls = calls() + (going ? 1 : 1 << 20);
      kept().steps = steps() + steps_taken;
    }
    kept().place = pauses ? place : Counters::finished;
    post(&kept().free, going || pauses ? 1 : 0);
    if (round.ticket != 0) {
      fence_lanes();
      post(&crew.tickets[index], round.ticket);
    }
  }

  /// Zero at a call's first launch.
  [[nodiscard]] GPUCCL_SHARED uint64_t place() const { return round.resumes ? kept().place : 0; }
  [[nodiscard]] GPUCCL_SHARED Counters &counters() const { return *Team::reach(crew.counters); }
  [[nodiscard]] GPUCCL_SHARED uint64_t steps() const { return counts_.word[1]; }
  [[nodiscard]] GPUCCL_SHARED const Leg &leg(unsigned rank) const {
    return following<Leg>(&round)[rank];
  }
  [[nodiscard]] GPUCCL_SHARED char *inbox(unsigned peer) const {
    return base(crew.rank) + crew.area_at(peer, crew.rank, index);
  }
  [[nodiscard]] GPUCCL_SHARED char *outbox(unsigned peer) const {
    return base(peer) + crew.area_at(crew.rank, peer, index);
  }
  [[nodiscard]] GPUCCL_SHARED char *slots(unsigned from, unsigned to) const {
    return base(to) + crew.slots_at(from, to, index);
  }
  /// This call's, from that far into their set.
  [[nodiscard]] GPUCCL_SHARED Lines lines(char *area, unsigned offset) const {
    return {area + crew.header_at(flag() % 2) + offset, flag()};
  }
  [[nodiscard]] GPUCCL_SHARED uint32_t flag() const {
    return static_cast<uint32_t>(calls()) | 1U << 31;
  }
  template <class Visitor> GPUCCL_SHARED void for_peers(Visitor visit) const {
    Team::for_heralds(crew.ranks, [&](unsigned rank) {
      if (rank != crew.rank) {
        visit(rank);
      }
    });
  }

  const Watch<Team> watch;
  const Crew &crew;
  const Round &round;
  const unsigned index;

private:
  /// Lines' flags repeat after twice as many calls, so old ones are wiped this often.
  static constexpr uint64_t calls_per_wipe = 1 << 30;

  [[nodiscard]] GPUCCL_SHARED char *base(unsigned rank) const {
    return Team::reach(crew.inboxes()[rank]);
  }
  [[nodiscard]] GPUCCL_SHARED Counters::Lane &kept() const { return counters().lanes[index]; }
  [[nodiscard]] GPUCCL_SHARED uint64_t calls() const { return counts_.word[0]; }

  [[nodiscard]] GPUCCL_SHARED bool check_header(unsigned peer) const {
    const Lines header = lines(inbox(peer), 0);
    const int rank = static_cast<int>(peer);
    Vector seat;
    if (!watch.until(rank, [&] { return header.read(0, seat); })) {
      return false;
    }
    const auto said = same_bits<Halves>(seat);
    const uint64_t expected = !round.uneven              ? 0
                              : has(round.sources, peer) ? round.fold_bytes
                                                         : leg(peer).to_bytes;
    const bool same_call = said.word[0] == round.signature;
    return (same_call && said.word[1] == expected) ||
           Watch<Team>::fail(watch, same_call ? Mistake::size : Mistake::signature, rank,
                             round.signature, expected, same_call ? said.word[1] : said.word[0]);
  }

  GPUCCL_SHARED void wipe() const {
    GPUCCL_ROLLED
    for (unsigned peer = 0; Team::works() && peer < crew.ranks; ++peer) {
      GPUCCL_ROLLED
      for (unsigned at = Team::worker() * vector_bytes;
           peer != crew.rank && at < crew.header_at(1) - crew.header_at(0);
           at += Team::workers() * vector_bytes) {
        post_vector(lines(inbox(peer), at).wire, {});
      }
    }
    fence_system();
  }

  Halves counts_;
};

} // namespace gpuccl::stream

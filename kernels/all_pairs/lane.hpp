// One lane of one collective. It deals only with the same lane of the other ranks. Every rank sends
// every other a header, which is also the credit for the lines of the call before.
//
//     rank A                               rank B
//     header, lines of call n   ---------> set n % 2 of its area for A
//     set n % 2                 <--------- header, lines of call n
//     header, lines of call n+1 ---------> the other set
//
// Invariant: no rank ends a call before it has every peer's header, and a peer sends that only once
// it has ended the call before. So the set that call n+1 writes has been read.
#pragma once

#include "kernels/protocols/lines.hpp"
#include "kernels/protocols/watch.hpp"

namespace gpuccl::stream {

GPUCCL_SHARED bool has(uint64_t ranks, unsigned rank) { return (ranks >> rank & 1) != 0; }

template <class Threads> class Lane {
public:
  GPUCCL_SHARED Lane(const Job &job, const Round &round, unsigned index)
      : watch{job.status, job.launch, round.kind, round.spin_limit, true},
        team(*following<DeviceTeam>(&job)), round(round), index(index),
        counts_(same_bits<Halves>(peek_vector(reinterpret_cast<const char *>(&kept())))) {}

  /// Takes the lane, and sends the headers' first seats. Pass the result to greeted().
  [[nodiscard]] GPUCCL_SHARED bool greet() const {
    const uint64_t free = Threads::leads() ? claim(&kept().free) : 1;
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
        was_free || Watch<Threads>::fail(watch, Mistake::overlap, team.rank, round.kind, 0, 0);
    for_peers([&](unsigned peer) { going = going && check_header(peer); });
    return going;
  }

  /// After a barrier that `going` came of. If it is false, a plain call carries on from `place`.
  GPUCCL_SHARED void close(bool going, uint64_t steps_taken, uint64_t place = 0) const {
    const bool pauses = !going && watch.status == nullptr;
    if (!pauses && calls() % calls_per_wipe < 2) {
      wipe();
    }
    if (!Threads::leads()) {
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
      post(&team.tickets[index], round.ticket);
    }
  }

  /// Zero at a call's first launch.
  [[nodiscard]] GPUCCL_SHARED uint64_t place() const { return round.resumes ? kept().place : 0; }
  [[nodiscard]] GPUCCL_SHARED Counters &counters() const { return *Threads::reach(team.counters); }
  [[nodiscard]] GPUCCL_SHARED uint64_t steps() const { return counts_.word[1]; }
  [[nodiscard]] GPUCCL_SHARED const Leg &leg(unsigned rank) const {
    return following<Leg>(&round)[rank];
  }
  [[nodiscard]] GPUCCL_SHARED char *inbox(unsigned peer) const {
    return Threads::reach(team.inbox) + team.area_at(peer, team.rank, index);
  }
  [[nodiscard]] GPUCCL_SHARED char *outbox(unsigned peer) const {
    return base(peer) + team.area_at(team.rank, peer, index);
  }
  [[nodiscard]] GPUCCL_SHARED char *slots(unsigned from, unsigned to) const {
    return base(to) + team.slots_at(from, to, index);
  }
  /// This call's, from that far into their set.
  [[nodiscard]] GPUCCL_SHARED Lines lines(char *area, unsigned offset) const {
    return {area + team.header_at(flag() % 2) + offset, flag()};
  }
  [[nodiscard]] GPUCCL_SHARED uint32_t flag() const { return flag_of_call(calls()); }
  template <class Visitor> GPUCCL_SHARED void for_peers(Visitor visit) const {
    Threads::for_sync_threads(team.ranks, [&](unsigned rank) {
      if (rank != team.rank) {
        visit(rank);
      }
    });
  }

  const Watch<Threads> watch;
  const DeviceTeam &team;
  const Round &round;
  const unsigned index;

private:
  /// Lines' flags repeat after twice as many calls, so old ones are wiped this often.
  static constexpr uint64_t calls_per_wipe = 1 << 30;

  [[nodiscard]] GPUCCL_SHARED char *base(unsigned rank) const {
    return Threads::reach(team.inboxes()[rank]);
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
           Watch<Threads>::fail(watch, same_call ? Mistake::size : Mistake::signature, rank,
                                round.signature, expected, same_call ? said.word[1] : said.word[0]);
  }

  GPUCCL_SHARED void wipe() const {
    GPUCCL_ROLLED
    for (unsigned peer = 0; Threads::works() && peer < team.ranks; ++peer) {
      GPUCCL_ROLLED
      for (unsigned at = Threads::worker() * vector_bytes;
           peer != team.rank && at < team.header_at(1) - team.header_at(0);
           at += Threads::workers() * vector_bytes) {
        post_vector(lines(inbox(peer), at).wire, {});
      }
    }
    fence_system();
  }

  Halves counts_;
};

} // namespace gpuccl::stream

// One block's parts of a group's sends and receives. It moves whichever can move, and waits for no
// single one, so they cannot deadlock each other.
//
//     sender    | header, data | data | data |      receiver
//               ------------ filled ---------->
//               <----------- emptied ----------
//
// Invariant: emptied <= filled <= emptied + slots, and only one end writes each. The far end is a
// peer's kernel or the proxy.
#pragma once

#include "kernels/program/operands.hpp"
#include "kernels/protocols/watch.hpp"

namespace gpuccl::stream {

/// What the threads of a block share.
struct P2pShared {
  struct Progress {
    /// Slots so far, or zero if this block has nothing more to do for the connection.
    uint64_t count;
    /// A send's buffer is in use until the receiver has emptied this many.
    uint64_t lent_until;
    /// The first work that is not done, and as bits from it, the receives that are.
    uint32_t first;
    uint32_t since;
    uint64_t matched;
    /// What is left of this block's part of the current work.
    char *data;
    uint64_t left;
    bool open;
    /// The workers' next copy.
    bool moves;
    const char *from;
    char *to;
    uint64_t bytes;
  };

  Progress of[P2pConnection::most_in_job];
};

template <class Threads> class SendReceive {
public:
  GPUCCL_SHARED SendReceive(const Job &job, unsigned block, P2pShared &shared)
      : status_(job.status), launch_(job.launch), connections_(following<P2pConnection>(&job)),
        count_(job.count), block_(block), blocks_(job.blocks), shared_(shared) {}

  GPUCCL_SHARED void run() const {
    bool going = true;
    Threads::for_sync_threads(count_, [&](unsigned index) { going = going && open(index); });
    going = Threads::all(going);
    GPUCCL_ROLLED
    for (unsigned polls = 1; going; ++polls) {
      bool finished = true;
      Threads::for_sync_threads(count_, [&](unsigned index) {
        going = going && look(index, polls % polls_per_report == 0);
        finished &= shared_.of[index].count == 0;
      });
      if (!Threads::all(going)) {
        return;
      }
      if (Threads::works()) {
        carry();
      }
      going = !Threads::all(finished);
      Threads::for_sync_threads(count_, [&](unsigned index) { pass_on(index); });
      Threads::relax();
    }
  }

private:
  using Progress = P2pShared::Progress;

  /// A poll here is a turn of the whole block, and takes many times as long as a load.
  static constexpr unsigned polls_per_report = Threads::polls_per_report / 16;

  [[nodiscard]] GPUCCL_SHARED bool open(unsigned index) const {
    const P2pConnection &connection = connections_[index];
    const bool mine = part_of(connection) < connection.parts;
    shared_.of[index] = {};
    shared_.of[index].count = mine ? claim(counter_of(connection)) : 0;
    return !mine || shared_.of[index].count != 0 ||
           Watch<Threads>::fail(watch(connection), Mistake::overlap, connection.peer, 0, 0, 0);
  }

  /// False if the kernel must leave.
  [[nodiscard]] GPUCCL_SHARED bool look(unsigned index, bool reports) const {
    Progress &progress = shared_.of[index];
    if (progress.count == 0) {
      return true;
    }
    const P2pConnection &connection = connections_[index];
    const P2pFifo &own = Threads::reach(connection.own)[part_of(connection)];
    const uint64_t theirs =
        larger(acquire(connection.sends ? &own.emptied : &own.filled), uint64_t{first_generation});
    if (!progress.open && progress.first == connection.work_count) {
      if (theirs >= progress.lent_until) {
        post(counter_of(connection), progress.count);
        progress.count = 0;
        return true;
      }
    } else if (progress.count < theirs + (connection.sends ? P2pFifo::slots : 0)) {
      progress.since = 0;
      progress.moves = true;
      return connection.sends ? send(connection, progress) : receive(connection, progress);
    }
    return !reports || (progress.since = Watch<Threads>::report(watch(connection), connection.peer,
                                                                progress.since)) != 0;
  }

  GPUCCL_SHARED bool send(const P2pConnection &connection, Progress &progress) const {
    P2pFifo &far = Threads::reach(connection.far)[part_of(connection)];
    P2pFifo::Slot &slot = far.slot[progress.count % P2pFifo::slots];
    if (!progress.open) {
      const P2pWork &work = works_of(connection)[progress.first++];
      const Portion part = Portion::of(work.bytes, part_of(connection), connection.parts);
      slot.header = {work.tag, work.bytes, work.registered};
      progress.data = Threads::reach(work.data) + part.begin;
      progress.left = work.registered != 0 ? 0 : part.bytes;
      progress.lent_until = work.registered != 0 ? progress.count + 1 : progress.lent_until;
    }
    progress.from = progress.data;
    progress.to = slot.data;
    progress.bytes = smaller<uint64_t>(progress.left, P2pFifo::slot_bytes);
    slot.bytes = progress.bytes;
    slot.bytes_to_come = progress.left - progress.bytes;
    return true;
  }

  GPUCCL_SHARED bool receive(const P2pConnection &connection, Progress &progress) const {
    const P2pFifo &own = Threads::reach(connection.own)[part_of(connection)];
    const P2pFifo::Slot &slot = own.slot[progress.count % P2pFifo::slots];
    progress.from = slot.data;
    uint64_t most_bytes = P2pFifo::slot_bytes;
    if (!progress.open) {
      const P2pFifo::MessageHeader header = slot.header;
      const P2pWork *work = match(connection, progress, header.tag);
      if (work == nullptr || work->bytes < header.bytes) {
        return work == nullptr
                   ? Watch<Threads>::fail(watch(connection), Mistake::tag, connection.peer,
                                          connection.in, 0, header.tag)
                   : Watch<Threads>::fail(watch(connection), Mistake::truncation, connection.peer,
                                          connection.in, work->bytes, header.bytes);
      }
      const Portion part = Portion::of(header.bytes, part_of(connection), connection.parts);
      progress.data = Threads::reach(work->data) + part.begin;
      progress.left = part.bytes;
      if (header.registered != 0) {
        progress.from = Threads::reach(same_bits<const char *>(header.registered)) + part.begin;
        most_bytes = part.bytes;
      }
    }
    progress.to = progress.data;
    progress.bytes = smaller(progress.left, most_bytes);
    return true;
  }

  /// The first receive that is left for that tag, among the next 64.
  GPUCCL_SHARED const P2pWork *match(const P2pConnection &connection, Progress &progress,
                                     int64_t tag) const {
    const P2pWork *const next = works_of(connection) + progress.first;
    GPUCCL_ROLLED
    for (unsigned ahead = 0; ahead < smaller(connection.work_count - progress.first, 64U);
         ++ahead) {
      if ((progress.matched >> ahead & 1) == 0 && next[ahead].takes(tag)) {
        GPUCCL_ROLLED
        for (progress.matched |= uint64_t{1} << ahead; (progress.matched & 1) != 0;
             progress.matched >>= 1) {
          ++progress.first;
        }
        return next + ahead;
      }
    }
    return nullptr;
  }

  GPUCCL_SHARED void carry() const {
    GPUCCL_ROLLED
    for (unsigned index = 0; index < count_; ++index) {
      if (const Progress &progress = shared_.of[index]; progress.moves) {
        Threads::carry(CopyKind::direct, progress.from, progress.to, progress.bytes,
                       Threads::worker(), 1U << Threads::worker_bits);
      }
    }
  }

  GPUCCL_SHARED void pass_on(unsigned index) const {
    Progress &progress = shared_.of[index];
    if (progress.moves) {
      const P2pConnection &connection = connections_[index];
      P2pFifo &far = Threads::reach(connection.far)[part_of(connection)];
      release(connection.sends ? &far.filled : &far.emptied, ++progress.count);
      progress.data += progress.bytes;
      progress.left -= progress.bytes;
      progress.open = progress.left > 0;
      progress.moves = false;
    }
  }

  [[nodiscard]] GPUCCL_SHARED unsigned part_of(const P2pConnection &connection) const {
    return block_ + (block_ < connection.channel ? blocks_ : 0) - connection.channel;
  }
  [[nodiscard]] GPUCCL_SHARED uint64_t *counter_of(const P2pConnection &connection) const {
    return &Threads::reach(connection.counts)[2 * part_of(connection) + (connection.sends ? 1 : 0)];
  }
  [[nodiscard]] GPUCCL_SHARED const P2pWork *works_of(const P2pConnection &connection) const {
    return following<P2pWork>(connections_, count_) + connection.first_work;
  }
  [[nodiscard]] GPUCCL_SHARED Watch<Threads> watch(const P2pConnection &connection) const {
    return {status_, launch_, connection.in};
  }

  Status *status_;
  uint16_t launch_;
  const P2pConnection *connections_;
  unsigned count_;
  unsigned block_;
  unsigned blocks_;
  P2pShared &shared_;
};

} // namespace gpuccl::stream

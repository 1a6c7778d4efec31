// One block's parts of a group's sends and receives. It moves whichever can move, and waits for no
// single one, so they cannot deadlock each other.
#pragma once

#include "kernels/stream/operands.hpp"
#include "kernels/stream/watch.hpp"

namespace gpuccl::stream {

/// What the threads of a block share.
struct MailDesk {
  struct Progress {
    /// Slots so far, or zero if this block has nothing more to do for the chute.
    uint64_t count;
    /// A send's buffer is in use until the receiver has emptied this many.
    uint64_t lent_until;
    /// The first letter that is not done, and as bits from it, the receives that are.
    uint32_t first;
    uint32_t since;
    uint64_t matched;
    /// What is left of this block's part of the current letter.
    char *data;
    uint64_t left;
    bool open;
    /// The workers' next copy.
    bool moves;
    const char *from;
    char *to;
    uint64_t bytes;
  };

  Progress of[Chute::most_in_job];
};

template <class Team> class MailRun {
public:
  GPUCCL_SHARED MailRun(const Job &job, unsigned block, MailDesk &desk)
      : status_(job.status), chutes_(following<Chute>(&job)), count_(job.count), block_(block),
        blocks_(job.blocks), desk_(desk) {}

  GPUCCL_SHARED void run() const {
    bool going = true;
    Team::for_heralds(count_, [&](unsigned index) { going = going && open(index); });
    going = Team::all(going);
    GPUCCL_ROLLED
    for (unsigned looks = 1; going; ++looks) {
      bool finished = true;
      Team::for_heralds(count_, [&](unsigned index) {
        going = going && look(index, looks % Team::looks_per_report == 0);
        finished &= desk_.of[index].count == 0;
      });
      if (!Team::all(going)) {
        return;
      }
      if (Team::works()) {
        carry();
      }
      going = !Team::all(finished);
      Team::for_heralds(count_, [&](unsigned index) { pass_on(index); });
      Team::relax();
    }
  }

private:
  using Progress = MailDesk::Progress;

  [[nodiscard]] GPUCCL_SHARED bool open(unsigned index) const {
    const Chute &chute = chutes_[index];
    const bool mine = part_of(chute) < chute.parts;
    desk_.of[index] = {};
    desk_.of[index].count = mine ? claim(counter_of(chute)) : 0;
    return !mine || desk_.of[index].count != 0 ||
           Watch<Team>::fail(watch(chute), Mistake::overlap, chute.peer, 0, 0, 0);
  }

  /// False if the kernel must leave.
  [[nodiscard]] GPUCCL_SHARED bool look(unsigned index, bool reports) const {
    Progress &progress = desk_.of[index];
    if (progress.count == 0) {
      return true;
    }
    const Chute &chute = chutes_[index];
    const Mailbox &own = Team::reach(chute.own)[part_of(chute)];
    const uint64_t theirs =
        larger(acquire(chute.sends ? &own.emptied : &own.filled), uint64_t{first_generation});
    if (!progress.open && progress.first == chute.letters) {
      if (theirs >= progress.lent_until) {
        post(counter_of(chute), progress.count);
        progress.count = 0;
        return true;
      }
    } else if (progress.count < theirs + (chute.sends ? Mailbox::slots : 0)) {
      progress.since = 0;
      progress.moves = true;
      return chute.sends ? send(chute, progress) : receive(chute, progress);
    }
    return !reports ||
           (progress.since = Watch<Team>::report(watch(chute), chute.peer, progress.since)) != 0;
  }

  GPUCCL_SHARED bool send(const Chute &chute, Progress &progress) const {
    Mailbox &far = Team::reach(chute.far)[part_of(chute)];
    Mailbox::Slot &slot = far.slot[progress.count % Mailbox::slots];
    if (!progress.open) {
      const Letter &letter = letters_of(chute)[progress.first++];
      const Portion part = Portion::of(letter.bytes, part_of(chute), chute.parts);
      slot.slip = {letter.tag, letter.bytes, letter.shown};
      progress.data = Team::reach(letter.data) + part.begin;
      progress.left = letter.shown != 0 ? 0 : part.bytes;
      progress.lent_until = letter.shown != 0 ? progress.count + 1 : progress.lent_until;
    }
    progress.from = progress.data;
    progress.to = slot.data;
    progress.bytes = smaller<uint64_t>(progress.left, Mailbox::slot_bytes);
    slot.bytes = progress.bytes;
    slot.bytes_to_come = progress.left - progress.bytes;
    return true;
  }

  GPUCCL_SHARED bool receive(const Chute &chute, Progress &progress) const {
    const Mailbox &own = Team::reach(chute.own)[part_of(chute)];
    const Mailbox::Slot &slot = own.slot[progress.count % Mailbox::slots];
    progress.from = slot.data;
    uint64_t most_bytes = Mailbox::slot_bytes;
    if (!progress.open) {
      const Mailbox::Slip slip = slot.slip;
      const Letter *letter = match(chute, progress, slip.tag);
      if (letter == nullptr || letter->bytes < slip.bytes) {
        return letter == nullptr ? Watch<Team>::fail(watch(chute), Mistake::tag, chute.peer,
                                                     chute.in, 0, slip.tag)
                                 : Watch<Team>::fail(watch(chute), Mistake::truncation, chute.peer,
                                                     chute.in, letter->bytes, slip.bytes);
      }
      const Portion part = Portion::of(slip.bytes, part_of(chute), chute.parts);
      progress.data = Team::reach(letter->data) + part.begin;
      progress.left = part.bytes;
      if (slip.shown != 0) {
        progress.from = Team::reach(same_bits<const char *>(slip.shown)) + part.begin;
        most_bytes = part.bytes;
      }
    }
    progress.to = progress.data;
    progress.bytes = smaller(progress.left, most_bytes);
    return true;
  }

  /// The first receive that is left for that tag, among the next 64.
  GPUCCL_SHARED const Letter *match(const Chute &chute, Progress &progress, int64_t tag) const {
    const Letter *const next = letters_of(chute) + progress.first;
    GPUCCL_ROLLED
    for (unsigned ahead = 0; ahead < smaller(chute.letters - progress.first, 64U); ++ahead) {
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
      if (const Progress &progress = desk_.of[index]; progress.moves) {
        Team::carry(Carriage::direct, progress.from, progress.to, progress.bytes, Team::worker(),
                    1U << Team::worker_bits);
      }
    }
  }

  GPUCCL_SHARED void pass_on(unsigned index) const {
    Progress &progress = desk_.of[index];
    if (progress.moves) {
      const Chute &chute = chutes_[index];
      Mailbox &far = Team::reach(chute.far)[part_of(chute)];
      release(chute.sends ? &far.filled : &far.emptied, ++progress.count);
      progress.data += progress.bytes;
      progress.left -= progress.bytes;
      progress.open = progress.left > 0;
      progress.moves = false;
    }
  }

  [[nodiscard]] GPUCCL_SHARED unsigned part_of(const Chute &chute) const {
    return block_ + (block_ < chute.channel ? blocks_ : 0) - chute.channel;
  }
  [[nodiscard]] GPUCCL_SHARED uint64_t *counter_of(const Chute &chute) const {
    return &Team::reach(chute.counts)[2 * part_of(chute) + (chute.sends ? 1 : 0)];
  }
  [[nodiscard]] GPUCCL_SHARED const Letter *letters_of(const Chute &chute) const {
    return following<Letter>(chutes_, count_) + chute.first_letter;
  }
  [[nodiscard]] GPUCCL_SHARED Watch<Team> watch(const Chute &chute) const {
    return {status_, chute.in};
  }

  Status *status_;
  const Chute *chutes_;
  unsigned count_;
  unsigned block_;
  unsigned blocks_;
  MailDesk &desk_;
};

} // namespace gpuccl::stream

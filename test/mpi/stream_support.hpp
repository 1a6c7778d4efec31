// What the tests of calls on streams share.
#pragma once

#include "api/gpuccl.h"
#include "test/mpi/support.hpp"

#include <numeric>

using Word = unsigned long long;

/// Device words that count up from a value.
struct Words {
  explicit Words(size_t count, Word first = 0,
                 const Allocator &allocate = allocator(Memory::device))
      : region(allocate(count * sizeof(Word))) {
    region.upload(reinterpret_cast<const char *>(counting(count, first).data()));
  }

  static std::vector<Word> counting(size_t count, Word first) {
    std::vector<Word> words(count);
    std::iota(words.begin(), words.end(), first);
    return words;
  }
  [[nodiscard]] Word *data() const { return reinterpret_cast<Word *>(region.start.get()); }
  [[nodiscard]] int count() const { return static_cast<int>(region.bytes / sizeof(Word)); }
  [[nodiscard]] std::vector<Word> read() const {
    std::vector<Word> words(count());
    region.download(reinterpret_cast<char *>(words.data()));
    return words;
  }
  [[nodiscard]] bool count_from(Word first) const { return read() == counting(count(), first); }

  Region region;
};

class OnStream : public testing::Test {
protected:
  [[nodiscard]] Spec enqueued(gpuccl_kind kind, size_t count) const {
    Spec spec = spec_of(kind, count);
    spec.form = Form::enqueued;
    spec.stream = stream_;
    return spec;
  }
  int send(const Words &words, int rank, int tag, const Group &group) const {
    return gpuccl_send_enqueue(words.data(), words.count(), MPI_UINT64_T, rank, tag,
                               group.ranks.comm, stream_);
  }
  int receive(const Words &words, int rank, int tag, const Group &group) const {
    return gpuccl_recv_enqueue(words.data(), words.count(), MPI_UINT64_T, rank, tag,
                               group.ranks.comm, stream_);
  }
  [[nodiscard]] int sum(const Words &words, const Group &group) const {
    return gpuccl_allreduce_enqueue(MPI_IN_PLACE, words.data(), words.count(), MPI_UINT64_T,
                                    MPI_SUM, group.ranks.comm, stream_);
  }
  /// Waits for the stream.
  [[nodiscard]] int outcome(const Group &group) const {
    int error = -1;
    streams().wait(stream_);
    gpuccl_comm_async_error(group.ranks.comm, &error);
    return error;
  }
  /// One node, and with threads, two.
  static std::vector<Parameters> placements() {
    std::vector<Parameters> all{{}};
    if (has_threads() && world_size() > 1) {
      all.push_back({{"layout", "2x4"}});
    }
    return all;
  }

  const std::shared_ptr<void> first_ = streams().make_stream();
  const std::shared_ptr<void> second_ = streams().make_stream();
  void *const stream_ = first_.get();
  const int me_ = world_rank();
  const int size_ = world_size();
  const int next_ = (me_ + 1) % size_;
  const int previous_ = (me_ + size_ - 1) % size_;
};

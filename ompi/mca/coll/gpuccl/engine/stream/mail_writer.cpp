#include "engine/stream/mail_writer.hpp"

#include <algorithm>

namespace gpuccl::stream {

void MailWriter::add(Chute chute, uint8_t in, const Letter &letter, unsigned most_blocks) {
  chute.in = in;
  chutes_.try_emplace({chute.peer, chute.own, chute.sends}, Queued{chute, {}})
      .first->second.letters.push_back(letter);
  most_blocks_ = std::max(most_blocks_, most_blocks);
}

void MailWriter::write(ProgramWriter &writer, Status *status,
                       const gpuccl_communicator &communicator) const {

  for (auto next = chutes_.begin(); next != chutes_.end();) {
    std::vector<Chute> chutes;
    std::vector<Letter> letters;
    unsigned parts = 0;
    for (; next != chutes_.end() && chutes.size() < Chute::most_in_job; ++next) {
      Chute &chute = chutes.emplace_back(next->second.chute);
      chute.first_letter = letters.size();
      chute.letters = next->second.letters.size();
      std::ranges::copy(next->second.letters, std::back_inserter(letters));
      parts += chute.parts;
    }
    const unsigned blocks = std::min(parts, most_blocks_);
    // As in the `pairwise` schedule, a pair's distance from sender to receiver gives its channels.
    for (Chute &chute : chutes) {
      const int ahead =
          (chute.peer - communicator.rank) * (chute.sends ? 1 : -1) % communicator.size;
      chute.channel = (ahead + communicator.size) % communicator.size * chute.parts % blocks;
    }
    writer.open_job(Job::Type::mail, status);
    writer.append(std::span(chutes));
    writer.append(std::span(letters));
    writer.close_job(chutes.size(), blocks);
  }
}

} // namespace gpuccl::stream

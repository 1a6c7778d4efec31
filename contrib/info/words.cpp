#include "contrib/info/words.hpp"

#include <array>
#include <iomanip>
#include <sstream>

namespace info {

std::string fixed(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

std::string counted(size_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string size_name(size_t bytes) {
  constexpr std::array units{" B", " KiB", " MiB", " GiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) {
    bytes /= 1024;
  }
  return std::to_string(bytes) + units.at(unit);
}

std::string joined(const std::vector<std::string> &words, const std::string &between) {
  std::string text;
  for (const std::string &word : words) {
    text += (&word == &words.front() ? "" : between) + word;
  }
  return text;
}

} // namespace info

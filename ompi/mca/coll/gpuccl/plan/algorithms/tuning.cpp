#include "plan/algorithms/tuning.hpp"

#include "plan/schedule/buffers.hpp"
#include "plan/schedule/digest.hpp"
#include "topo/machine.hpp"
#include "topo/xml.hpp"

#include <cmath>
#include <cstring>
#include <dirent.h>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sys/file.h>

namespace gpuccl::planner {
namespace {

using Json = nlohmann::ordered_json;

constexpr uint64_t version = 1;
constexpr xml::Limits limits{.bytes = size_t{4} << 20};

/// An object of the file, whose accessors throw a FileError that says which.
struct Fields {
  const Json &object;
  const std::string &path;
  std::string place;

  [[noreturn]] void fail(const std::string &key, const std::string &wanted) const {
    throw FileError(path, 0, place + "\"" + key + "\" must be " + wanted);
  }
  [[nodiscard]] const Json &at(const std::string &key, bool (Json::*is)() const noexcept,
                               const std::string &wanted) const {
    const auto found = object.find(key);
    if (found == object.end() || !((*found).*is)()) {
      fail(key, wanted);
    }
    return *found;
  }
  [[nodiscard]] std::string text(const std::string &key) const {
    return at(key, &Json::is_string, "a string");
  }
  [[nodiscard]] uint64_t whole(const std::string &key, uint64_t least, uint64_t most) const {
    const std::string wanted =
        "a whole number from " + std::to_string(least) + " to " + std::to_string(most);
    // Tools that keep numbers as doubles write 8 as 8.0, and round the largest size up to 2^64.
    const Json &number = at(key, &Json::is_number, wanted);
    const double real = number;
    if (real < 0 || real > 0x1p64 || real != std::floor(real)) {
      fail(key, wanted);
    }
    const uint64_t value = real == 0x1p64 ? UINT64_MAX : number.get<uint64_t>();
    if (value < least || value > most) {
      fail(key, wanted);
    }
    return value;
  }
  /// The index, below `count`, whose name the field has.
  template <class Name> size_t one_of(const std::string &key, size_t count, Name name) const {
    const std::string value = text(key);
    std::string known;
    for (size_t index = 0; index < count; ++index) {
      if (name(index) == value) {
        return index;
      }
      known += std::string(name(index)) + ", ";
    }
    fail(key, "one of " + known + "not " + xml::quoted(value));
  }
};

Tuned read_entry(const Fields &fields) {
  Tuned entry;
  entry.machine = fields.text("machine");
  entry.kind = static_cast<gpuccl_kind>(fields.one_of(
      "collective", gpuccl_kinds, [](size_t kind) { return name_of(gpuccl_kind(kind)); }));
  entry.ranks = static_cast<int>(fields.whole("ranks", 1, INT32_MAX));
  entry.least_bytes = fields.whole("min_bytes", 0, SIZE_MAX);
  entry.most_bytes = fields.whole("max_bytes", entry.least_bytes, SIZE_MAX);
  entry.choice.method = methods()[fields.one_of(
      "algorithm", methods().size(), [](size_t index) { return methods()[index]->name; })];
  entry.choice.protocol = static_cast<Protocol>(fields.one_of(
      "protocol", protocol_names.size(), [](size_t index) { return protocol_names.at(index); }));
  entry.choice.channels = static_cast<int>(fields.whole("channels", 1, most_channels));
  entry.choice.microseconds = fields.at("microseconds", &Json::is_number, "a number");
  entry.choice.measured = true;
  return entry;
}

Json to_json(const Tuned &entry) {
  return {{"machine", entry.machine},
          {"collective", name_of(entry.kind)},
          {"ranks", entry.ranks},
          {"min_bytes", entry.least_bytes},
          {"max_bytes", entry.most_bytes},
          {"algorithm", entry.choice.method->name},
          {"protocol", name_of(entry.choice.protocol)},
          {"channels", entry.choice.channels},
          {"microseconds", entry.choice.microseconds}};
}

bool overlap(const Tuned &one, const Tuned &other) {
  return one.kind == other.kind && one.ranks == other.ranks && one.machine == other.machine &&
         one.least_bytes <= other.most_bytes && other.least_bytes <= one.most_bytes;
}

Json parse(const std::string &text, const std::string &path) {
  // Copying and writing a value recurse, so its depth needs a bound before the library sees it.
  for (int depth = 0; const char letter : text) {
    depth += int{letter == '[' || letter == '{'} - int{letter == ']' || letter == '}'};
    if (depth > static_cast<int>(limits.depth)) {
      throw FileError(path, 0, "values nest more than " + std::to_string(limits.depth) + " deep");
    }
  }
  try {
    return Json::parse(text);
  } catch (const Json::parse_error &error) {
    const auto line = std::ranges::count(text.substr(0, error.byte), '\n') + 1;
    throw FileError(path, static_cast<int>(line), std::string("this is not JSON: ") + error.what());
  } catch (const Json::exception &error) {
    throw FileError(path, 0, error.what());
  }
}

std::vector<Tuned> entries_of(const Json &document, const std::string &path) {
  const Fields top{document, path, ""};
  if (const uint64_t found = top.whole("version", 1, INT32_MAX); found > version) {
    throw FileError(path, 0,
                    "it has version " + std::to_string(found) + ", and this gpuccl reads up to " +
                        std::to_string(version));
  }
  std::vector<Tuned> entries;
  for (const Json &object : top.at("choices", &Json::is_array, "a list")) {
    const std::string place = "choice " + std::to_string(entries.size() + 1) + ": ";
    const Tuned entry = read_entry({object, path, place});
    for (size_t index = 0; index < entries.size(); ++index) {
      if (overlap(entries[index], entry)) {
        throw FileError(path, 0, place + "its sizes overlap choice " + std::to_string(index + 1));
      }
    }
    entries.push_back(entry);
  }
  return entries;
}

/// Old entries stay objects of the file, so that they keep any fields of their own.
void insert(const Tuned &entry, Json &choices, const std::string &path) {
  Json kept = Json::array();
  for (Json &object : choices) {
    const Tuned old = read_entry({object, path, ""});
    if (!overlap(old, entry)) {
      kept.push_back(std::move(object));
      continue;
    }
    if (old.least_bytes < entry.least_bytes) {
      kept.emplace_back(object)["max_bytes"] = entry.least_bytes - 1;
    }
    if (old.most_bytes > entry.most_bytes) {
      kept.emplace_back(object)["min_bytes"] = entry.most_bytes + 1;
    }
  }
  kept.push_back(Json::parse(to_json(entry).dump()));
  choices = std::move(kept);
}

} // namespace

std::string machine_fingerprint(const topo::Plan &plan, const Placement &placement,
                                std::string_view gpu_model) {
  Digest digest;
  for (const char letter : gpu_model) {
    digest.add(static_cast<unsigned char>(letter));
  }
  digest.add(placement.nodes(), placement.most_on_a_node(), placement.most_on_a_gpu(), plan.gpus,
             plan.nics);
  // Not the rings, which a better search may change, nor the efficiencies.
  for (const std::vector<topo::Path> &paths : plan.unrelayed_paths) {
    for (const topo::Path &path : paths) {
      const topo::Link link = path.links.empty() ? topo::Link{} : plan.links[path.links.front()];
      digest.add(path.kind, path.peer_writes,
                 std::lround(link.capacity / topo::traits_of(link.type).efficiency));
    }
  }
  std::ostringstream text;
  text << std::hex << std::setw(16) << std::setfill('0') << digest.value();
  return text.str();
}

std::vector<Tuned> entries_for(std::span<const Tuned> entries, topo::Plan plan,
                               const Placement &placement, std::string_view gpu_model) {
  std::vector<Tuned> fitting;
  const auto take = [&] {
    const std::string machine = machine_fingerprint(plan, placement, gpu_model);
    std::ranges::copy_if(entries, std::back_inserter(fitting), [&](const Tuned &entry) {
      return entry.machine == machine && entry.ranks == placement.ranks();
    });
  };
  take();
  // The NICs are in the hash, but have no part in a node's calls. Their count changes when a port
  // is down, and between releases that recognise different ones.
  if (placement.nodes() == 1 && !entries.empty()) {
    const int present = plan.nics;
    for (plan.nics = 1; plan.nics <= topo::most_nics; ++plan.nics) {
      if (plan.nics != present) {
        take();
      }
    }
  }
  return fitting;
}

std::vector<Tuned> read_tuning(const std::string &path) {
  return entries_of(parse(xml::read_text(path, limits), path), path);
}

void write_tuning(const std::string &path, std::span<const Tuned> entries) {
  namespace fs = std::filesystem;
  const auto check = [&](bool succeeded) {
    if (!succeeded) {
      throw FileError(path, 0, std::string("cannot be written: ") + std::strerror(errno));
    }
  };
  std::error_code error;
  const fs::path file = fs::weakly_canonical(fs::absolute(path), error);
  // The lock is on the folder, since the file itself is replaced.
  const auto close = [](DIR *folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close)> folder(opendir(file.parent_path().c_str()));
  check(folder && flock(dirfd(folder.get()), LOCK_EX) == 0);

  const fs::file_status old = fs::status(file, error);
  const bool is_new = old.type() == fs::file_type::not_found;
  Json document = is_new ? Json{{"version", version}, {"choices", Json::array()}}
                         : parse(xml::read_text(path, limits), path);
  entries_of(document, path);
  for (const Tuned &entry : entries) {
    insert(entry, document["choices"], path);
  }
  entries_of(document, path);
  const std::string text = document.dump(2) + '\n';
  if (text.size() > limits.bytes) {
    throw FileError(path, 0, "it would be larger than " + std::to_string(limits.bytes) + " bytes");
  }

  const fs::path draft = file.string() + ".new";
  const auto discard = [](const fs::path *left) { std::remove(left->c_str()); };
  const std::unique_ptr<const fs::path, decltype(discard)> cleanup(&draft);
  std::ofstream stream(draft);
  stream << text;
  stream.close();
  check(stream.good());
  if (!is_new) {
    fs::permissions(draft, old.permissions(), error);
  }
  check(std::rename(draft.c_str(), file.c_str()) == 0);
}

} // namespace gpuccl::planner

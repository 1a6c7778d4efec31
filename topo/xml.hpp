// A small tree of XML elements, for the topology and MSCCL readers. Comments are dropped.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpuccl {

/// Reads "FILE:LINE: cause", or "FILE: cause" for line 0.
class FileError : public std::runtime_error {
public:
  FileError(std::string_view file, int line, std::string_view cause);
};

namespace xml {

struct Limits {
  size_t bytes = size_t{64} << 20;
  size_t depth = 64;
  size_t elements = 500000;
};

/// Accessors throw a FileError that names the element's line and the attribute.
struct Element {
  std::string name;
  std::string file;
  int line = 0;
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<Element> children;
  /// The text between its tags, outside its children.
  std::string content{};

  [[nodiscard]] std::optional<std::string_view> find(std::string_view attribute) const;
  [[nodiscard]] std::string_view text(std::string_view attribute) const;
  /// Decimal, or hexadecimal after "0x", from `least` to `most`.
  [[nodiscard]] int64_t integer(std::string_view attribute, int64_t least, int64_t most) const;
  /// As `integer`, but gives `otherwise` for an attribute that is absent or empty.
  [[nodiscard]] int64_t integer_or(std::string_view attribute, int64_t least, int64_t most,
                                   int64_t otherwise) const;
  [[noreturn]] void fail(std::string_view cause) const;
};

/// A value from a file, in quotes, and cut short so that it fits in a message.
std::string quoted(std::string_view value);

/// A file's bytes. Stops reading once they pass the limit.
std::string read_text(const std::string &path, const Limits &limits = {});
/// Returns the root. `file` is the name for messages.
Element parse(std::string_view text, const std::string &file, const Limits &limits = {});
Element read(const std::string &path, const Limits &limits = {});

} // namespace xml
} // namespace gpuccl

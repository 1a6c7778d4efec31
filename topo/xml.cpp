#include "topo/xml.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <expat.h>
#include <memory>

namespace gpuccl {

FileError::FileError(std::string_view file, int line, std::string_view cause)
    : std::runtime_error(std::string(file) + (line > 0 ? ":" + std::to_string(line) : "") + ": " +
                         std::string(cause)) {}

namespace xml {
namespace {

/// Expat is C, so its handlers stop it and leave the cause here, and do not throw.
struct TreeBuilder {
  XML_Parser parser;
  const std::string &file;
  const Limits &limits;
  /// The elements that are open, after one that holds the root.
  std::vector<Element> open{1};
  size_t elements = 0;
  std::string refusal{};

  // New versions of Expat prefer a 64-bit call that older ones lack, and these files are short.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  [[nodiscard]] int line() const { return static_cast<int>(XML_GetCurrentLineNumber(parser)); }
#pragma GCC diagnostic pop

  void refuse(std::string cause) {
    refusal = std::move(cause);
    XML_StopParser(parser, XML_FALSE);
  }

  void start(const char *name, const char **attributes) {
    if (open.size() > limits.depth) {
      refuse("elements nest more than " + std::to_string(limits.depth) + " deep");
    } else if (++elements > limits.elements) {
      refuse("there are more than " + std::to_string(limits.elements) + " elements");
    }
    Element &element = open.emplace_back(Element{name, file, line(), {}, {}});
    for (; *attributes != nullptr; attributes += 2) {
      element.attributes.emplace_back(attributes[0], attributes[1]);
    }
  }

  void end() {
    open[open.size() - 2].children.push_back(std::move(open.back()));
    open.pop_back();
  }

  [[nodiscard]] std::string cause() const {
    if (!refusal.empty()) {
      return refusal;
    }
    const XML_Error error = XML_GetErrorCode(parser);
    const bool truncated = error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_UNCLOSED_TOKEN;
    if (truncated && open.size() > 1) {
      return "the file ends before the <" + open.back().name + "> of line " +
             std::to_string(open.back().line) + " is closed";
    }
    return std::string("this is not well-formed XML: ") +
           (error == XML_ERROR_NO_ELEMENTS ? "the file is empty" : XML_ErrorString(error));
  }
};

TreeBuilder &builder_at(void *address) { return *static_cast<TreeBuilder *>(address); }

void check_size(std::string_view text, const std::string &file, const Limits &limits) {
  if (text.size() > limits.bytes) {
    const auto line = std::ranges::count(text.substr(0, limits.bytes), '\n') + 1;
    throw FileError(file, static_cast<int>(line),
                    "the file is larger than " + std::to_string(limits.bytes) + " bytes");
  }
}

} // namespace

std::optional<std::string_view> Element::find(std::string_view attribute) const {
  for (const auto &[key, value] : attributes) {
    if (key == attribute) {
      return value;
    }
  }
  return std::nullopt;
}

std::string_view Element::text(std::string_view attribute) const {
  const auto value = find(attribute);
  if (!value) {
    fail("<" + name + "> has no " + std::string(attribute));
  }
  return *value;
}

int64_t Element::integer(std::string_view attribute, int64_t least, int64_t most) const {
  const std::string_view whole = text(attribute);
  const bool hexadecimal = whole.starts_with("0x");
  const std::string_view digits = whole.substr(hexadecimal ? 2 : 0);
  int64_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, hexadecimal ? 16 : 10);
  if (error != std::errc{} || end != digits.end() || value < least || value > most) {
    fail("<" + name + "> has " + std::string(attribute) + "=" + quoted(whole) +
         ", which is not a whole number from " + std::to_string(least) + " to " +
         std::to_string(most));
  }
  return value;
}

int64_t Element::integer_or(std::string_view attribute, int64_t least, int64_t most,
                            int64_t otherwise) const {
  return find(attribute).value_or("").empty() ? otherwise : integer(attribute, least, most);
}

void Element::fail(std::string_view cause) const { throw FileError(file, line, cause); }

std::string quoted(std::string_view value) {
  constexpr size_t most = 40;
  return '"' + std::string(value.substr(0, most)) + (value.size() > most ? "...\"" : "\"");
}

std::string read_text(const std::string &path, const Limits &limits) {
  const auto close = [](std::FILE *file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"));
  std::string text;
  std::array<char, 16384> piece{};
  while (file && text.size() <= limits.bytes) {
    const size_t got = std::fread(piece.data(), 1, piece.size(), file.get());
    if (got == 0) {
      break;
    }
    text.append(piece.data(), got);
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw FileError(path, 0, std::string("cannot be read: ") + std::strerror(errno));
  }
  check_size(text, path, limits);
  return text;
}

Element parse(std::string_view text, const std::string &file, const Limits &limits) {
  check_size(text, file, limits);
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(
      XML_ParserCreate(nullptr), XML_ParserFree);
  TreeBuilder builder{parser.get(), file, limits};
  XML_SetUserData(parser.get(), &builder);
  XML_SetElementHandler(
      parser.get(),
      [](void *self, const char *name, const char **attributes) {
        builder_at(self).start(name, attributes);
      },
      [](void *self, const char *) { builder_at(self).end(); });
  XML_SetCharacterDataHandler(parser.get(), [](void *self, const char *letters, int count) {
    builder_at(self).open.back().content.append(letters, count);
  });
  // Entities would let a small file grow past the limits.
  XML_SetEntityDeclHandler(parser.get(), [](void *self, auto...) {
    builder_at(self).refuse("entities cannot be declared");
  });
  if (XML_Parse(parser.get(), text.data(), static_cast<int>(text.size()), XML_TRUE) !=
      XML_STATUS_OK) {
    throw FileError(file, builder.line(), builder.cause());
  }
  return std::move(builder.open.front().children.front());
}

Element read(const std::string &path, const Limits &limits) {
  return parse(read_text(path, limits), path, limits);
}

} // namespace xml
} // namespace gpuccl

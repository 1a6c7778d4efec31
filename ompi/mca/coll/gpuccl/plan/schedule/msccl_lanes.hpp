// Turns the <gpu>, <tb> and <step> elements of an MSCCL file into lanes.
#pragma once

#include "plan/schedule/verify.hpp"
#include "topo/xml.hpp"

#include <algorithm>

namespace gpuccl::msccl {

/// The entry whose `name` the attribute has. Throws a FileError if there is none.
template <class Table>
const auto &look_up(const Table &table, const xml::Element &element, std::string_view attribute) {
  const std::string_view value = element.text(attribute);
  std::string known;
  for (const auto &entry : table) {
    if (entry.name == value) {
      return entry;
    }
    known += (known.empty() ? "" : ", ") + std::string(entry.name);
  }
  element.fail("<" + element.name + "> has " + std::string(attribute) + "=" + xml::quoted(value) +
               ", which is not one of " + known);
}

class Source {
public:
  /// Throws a FileError unless each level's elements are numbered from 0 with no gap.
  explicit Source(const xml::Element &algo);

  [[nodiscard]] int ranks() const { return static_cast<int>(gpus_.size()); }
  /// The nearest to the site that there is.
  [[nodiscard]] const xml::Element &element_at(planner::Site site) const;
  /// Fills in the shape's maxima. Throws a FileError or a ScheduleError.
  [[nodiscard]] std::vector<Schedule> translate(ScheduleShape shape) const;

private:
  struct Block {
    const xml::Element *element;
    std::vector<const xml::Element *> steps;
  };
  struct Gpu {
    const xml::Element *element;
    std::vector<Block> blocks;
  };

  [[nodiscard]] Schedule translate(const ScheduleShape &shape, int rank) const;
  void add_dependency(Schedule &part, planner::Site site) const;
  void connect(std::vector<Schedule> &parts) const;

  std::vector<Gpu> gpus_;
};

} // namespace gpuccl::msccl

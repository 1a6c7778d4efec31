#include "topo/readers.hpp"

namespace gpuccl::topo {

std::string bus_id_in(const xml::Element &element, std::string_view attribute) {
  std::string id = normal_bus_id(element.text(attribute));
  if (id.empty()) {
    element.fail("<" + element.name + "> has " + std::string(attribute) + "=" +
                 xml::quoted(element.text(attribute)) +
                 ", which is not a bus id such as 0000:c1:00.0");
  }
  return id;
}

void check_room(const xml::Element &element, size_t count, int most, std::string_view things) {
  if (count >= static_cast<size_t>(most)) {
    element.fail("a node can have at most " + std::to_string(most) + " " + std::string(things));
  }
}

} // namespace gpuccl::topo

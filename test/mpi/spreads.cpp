#include "test/mpi/spreads.hpp"

#include "device/runtimes.hpp"

#include <filesystem>

namespace {

int real_nodes() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int count = 0;
  MPI_Comm_rank(node, &count);
  MPI_Comm_free(&node);
  count = count == 0 ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return count;
}

} // namespace

std::vector<Spread> spreads() {
  static const std::string given = Controls::get("net").value_or("auto");
  static const int nodes = real_nodes();
  if (nodes > 1) {
    return {{"real nodes", {}, given == "auto" ? "pml" : given, nodes}};
  }
  std::vector<std::string> nets{given};
  if (given == "auto") {
    nets = {"pml", "ucx"};
    nets.resize(std::filesystem::exists(gpuccl::library_directory() + "/gpuccl_ucx.so") ? 2 : 1);
  }
  const int size = world_size();
  std::vector<Spread> all;
  for (const int count : {2, size >= 8 ? 4 : 3}) {
    for (const std::string &net : count <= size ? nets : std::vector<std::string>()) {
      const std::string layout =
          std::to_string(count) + "x" + std::to_string((size + count - 1) / count);
      all.push_back({std::string(layout).append(" over ").append(net),
                     {{"layout", layout}, {"net", net}},
                     net,
                     count});
    }
  }
  return all;
}

MPI_Comm make_shuffled() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, static_cast<int>(mix(3, world_rank()) % 1000), &comm);
  return comm;
}

bool last_call_used(const std::string &transport) {
  const std::string path = last_path();
  const std::string used = "+" + path.substr(path.rfind('=') + 1) + "+";
  return used.find("+" + transport + "+") != std::string::npos;
}

bool last_call_had_stages() {
  const std::string path = last_path();
  const std::string layout = Controls::get("layout").value_or("");
  return (layout.empty() || (layout == "2x1" && world_size() > 2)) &&
         (path.starts_with("fused") || path.starts_with("direct") || path.starts_with("inline"));
}

#include "contrib/harness/reference.hpp"

#include <algorithm>
#include <numeric>

namespace harness {
namespace {

std::vector<int> world_ranks(MPI_Group group) {
  MPI_Group world = MPI_GROUP_NULL;
  int size = 0;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_size(group, &size);
  std::vector<int> ranks(size);
  std::vector<int> ids(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  MPI_Group_translate_ranks(group, size, ranks.data(), world, ids.data());
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return ids;
}

void find_grid_neighbors(Ranks &ranks) {
  int dimensions = 0;
  MPI_Cartdim_get(ranks.comm, &dimensions);
  for (int dimension = 0; dimension < dimensions; ++dimension) {
    std::array<int, 2> sides{};
    MPI_Cart_shift(ranks.comm, dimension, 1, sides.data(), &sides[1]);
    for (int side = 0; side < 2; ++side) {
      const int id = sides.at(side) == MPI_PROC_NULL ? -1 : ranks.local[sides.at(side)];
      ranks.sources.push_back({id, 2 * dimension + 1 - side});
    }
  }
  ranks.targets = ranks.sources;
}

/// Several edges between two ranks pair up in order.
void find_graph_neighbors(Ranks &ranks) {
  int in = 0;
  int out = 0;
  int weighted = 0;
  MPI_Dist_graph_neighbors_count(ranks.comm, &in, &out, &weighted);
  std::vector<int> sources(in + 1);
  std::vector<int> targets(out + 1);
  std::vector<int> weights(in + out + 1);
  MPI_Dist_graph_neighbors(ranks.comm, in, sources.data(), weights.data(), out, targets.data(),
                           weights.data());
  std::vector<int> blocks(out);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::vector<MPI_Request> requests(out);
  for (int block = 0; block < out; ++block) {
    ranks.targets.push_back({ranks.local[targets[block]], 0});
    MPI_Isend(&blocks[block], 1, MPI_INT, targets[block], 0, ranks.comm, &requests[block]);
  }
  for (int block = 0; block < in; ++block) {
    ranks.sources.push_back({ranks.local[sources[block]], 0});
    MPI_Recv(&ranks.sources.back().block, 1, MPI_INT, sources[block], 0, ranks.comm,
             MPI_STATUS_IGNORE);
  }
  MPI_Waitall(out, requests.data(), MPI_STATUSES_IGNORE);
}

class Builder {
public:
  Builder(const Spec &spec, const Ranks &ranks, Reference &out)
      : spec_(spec), ranks_(ranks), out_(out) {
    const bool root_is_here = std::ranges::min(ranks.local) <= std::ranges::min(ranks.remote);
    const std::vector<int> &group = root_is_here ? ranks.local : ranks.remote;
    out.root = spec.root % static_cast<int>(group.size());
    root_ = group[out.root];
    out.is_root = root_ == me_;
    is_leaf_ = !ranks.inter || !root_is_here;
    if (!is_leaf_) {
      out.root = out.is_root ? MPI_ROOT : MPI_PROC_NULL;
    }
    out.in_place = spec.in_place && !ranks.inter;
  }

  void build() {
    const std::string_view name = kind_names.at(spec_.kind);
    if (needs_topology(spec_.kind)) {
      neighbors(name.find("gather") != std::string_view::npos);
    } else if (name.starts_with("reduce_scatter")) {
      reduce_scatter();
    } else if (reduces(spec_.kind)) {
      reduction();
    } else if (name.starts_with("alltoall")) {
      alltoall();
    } else if (name.starts_with("allgather")) {
      gather(true, true);
    } else if (name.starts_with("gather")) {
      gather(is_leaf_, out_.is_root);
    } else {
      scatter(spec_.kind == gpuccl_bcast);
    }
  }

private:
  /// Symmetric, as an exchange in place needs.
  [[nodiscard]] size_t amount(int a, int b) const {
    const bool varies =
        spec_.uneven && (has_displacements(spec_.kind) || spec_.kind == gpuccl_reduce_scatter);
    return spec_.count * (varies ? mix(mix(spec_.seed, std::min(a, b)), std::max(a, b)) % 4 : 1);
  }
  void sends(size_t count) {
    out_.send.push_back({count, {me_}, static_cast<int>(out_.send.size())});
  }

  void reduction() {
    std::vector<int> ids = ranks_.remote;
    if (spec_.kind == gpuccl_scan || spec_.kind == gpuccl_exscan) {
      ids.resize(ranks_.rank + (spec_.kind == gpuccl_scan ? 1 : 0));
    } else if (spec_.kind == gpuccl_reduce_local) {
      ids = {me_, me_ + 1};
      out_.in_place = false;
    }
    const bool rooted = spec_.kind == gpuccl_reduce;
    out_.in_place &= !rooted || out_.is_root;
    if (!rooted || is_leaf_) {
      sends(spec_.count);
    }
    if (rooted ? out_.is_root : !ids.empty() || out_.in_place) {
      out_.recv.push_back({spec_.count, ids});
    }
  }

  void reduce_scatter() {
    size_t offset = 0;
    for (const int id : ranks_.local) {
      const size_t count = ranks_.inter ? spec_.count * ranks_.remote.size() : amount(id, id);
      out_.parts.push_back(static_cast<int>(count));
      if (id == me_) {
        out_.recv.push_back({count, ranks_.remote, 0, offset});
      }
      offset += count;
    }
    sends(offset);
  }

  void alltoall() {
    for (const int id : ranks_.remote) {
      sends(amount(me_, id));
      out_.recv.push_back({amount(me_, id), {id}, ranks_.rank});
    }
  }

  void gather(bool gives, bool takes) {
    out_.in_place &= takes;
    if (gives) {
      sends(amount(me_, me_));
    }
    for (const int id : takes ? ranks_.remote : std::vector<int>()) {
      out_.recv.push_back({amount(id, id), {id}});
    }
  }

  void scatter(bool same_block) {
    out_.in_place &= out_.is_root && !same_block;
    for (size_t i = 0; out_.is_root && i < (same_block ? 1 : ranks_.remote.size()); ++i) {
      sends(amount(ranks_.remote[i], ranks_.remote[i]));
    }
    if (is_leaf_ && !(out_.is_root && (same_block || out_.in_place))) {
      out_.recv.push_back({amount(me_, me_), {root_}, same_block ? 0 : ranks_.rank});
    }
  }

  void neighbors(bool same_block) {
    out_.in_place = false;
    for (size_t i = 0; i < (same_block ? 1 : ranks_.targets.size()); ++i) {
      sends(amount(me_, same_block ? me_ : ranks_.targets[i].id));
    }
    for (const auto &[id, block] : ranks_.sources) {
      out_.recv.push_back({amount(id, same_block ? id : me_),
                           id < 0 ? std::vector<int>() : std::vector{id}, same_block ? 0 : block});
    }
  }

  const Spec &spec_;
  const Ranks &ranks_;
  Reference &out_;
  int me_ = ranks_.me();
  int root_ = 0;
  bool is_leaf_ = false;
};

} // namespace

Ranks::Ranks(MPI_Comm comm) : comm(comm) {
  int is_inter = 0;
  int topology = MPI_UNDEFINED;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_test_inter(comm, &is_inter);
  MPI_Comm_group(comm, &group);
  remote = local = world_ranks(group);
  inter = is_inter != 0;
  if (inter) {
    MPI_Comm_remote_group(comm, &group);
    remote = world_ranks(group);
  }
  MPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) {
    find_grid_neighbors(*this);
  } else if (topology == MPI_DIST_GRAPH) {
    find_graph_neighbors(*this);
  }
}

Reference::Reference(const Spec &spec, const Ranks &ranks) { Builder(spec, ranks, *this).build(); }

std::vector<char> values_of(const Spec &spec, const Content &content) {
  constexpr size_t period = 4099;
  const Element &element = *spec.element;
  const size_t extent = element.extent();
  std::vector<char> values(std::min(content.count, period) * extent);
  std::vector<char> operands(content.ids.size() * extent);
  for (size_t i = 0; i * extent < values.size() && !operands.empty(); ++i) {
    for (size_t operand = 0; operand < content.ids.size(); ++operand) {
      const uint64_t random = mix(mix(mix(spec.seed, content.ids[operand]), content.block),
                                  (content.offset + i) % period);
      element.generate(random, spec.op, spec.extreme, &operands[operand * extent]);
    }
    element.fold(spec.op, operands.data(), content.ids.size(), &values[i * extent]);
  }
  return values;
}

std::string describe(const Spec &spec) {
  std::string text(form_names.at(static_cast<size_t>(spec.form)));
  text.append(" ")
      .append(kind_names.at(spec.kind))
      .append(" of " + std::to_string(spec.count) + " " + spec.element->name);
  if (reduces(spec.kind)) {
    text.append(" with ").append(op_names.at(static_cast<size_t>(spec.op)));
  }
  return text + (spec.in_place ? ", in place" : "") + (spec.uneven ? ", uneven" : "") + ", root " +
         std::to_string(spec.root) + ", layouts " +
         std::to_string(static_cast<int>(spec.send.layout)) + "/" +
         std::to_string(static_cast<int>(spec.recv.layout)) + ", seed " + std::to_string(spec.seed);
}

} // namespace harness

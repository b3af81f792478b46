// Collects edges, and the labels of their nodes, as a file yields them. Memory follows what was read, never
// a size that the file declares.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "tilewright/io.hpp"

namespace tilewright::detail::io {

enum End { kSource, kTarget };

// Numbers labels in order of first appearance. Linear probing is a third faster here than std::unordered_map.
struct LabelTable {
  std::vector<std::string> labels;
  std::vector<int64_t> slots = std::vector<int64_t>(64, -1);  // Their number is a power of two.

  int64_t size() const { return std::ssize(labels); }

  // Returns the slot that holds the number of `label`, or the free one, with -1, where it belongs.
  int64_t& slot_of(std::string_view label) {
    for (size_t index = std::hash<std::string_view>{}(label);; ++index) {
      int64_t& slot = slots[index & (slots.size() - 1)];
      if (slot < 0 || labels[slot] == label) return slot;
    }
  }

  int64_t number(std::string_view label) {
    if (const int64_t known = slot_of(label); known >= 0) return known;
    labels.emplace_back(label);
    if (2 * labels.size() < slots.size()) return slot_of(label) = size() - 1;
    slots.assign(2 * slots.size(), -1);
    for (int64_t known = 0; known < size(); ++known) slot_of(labels[known]) = known;
    return size() - 1;
  }
};

struct EdgeBuilder {
  bool weighted;
  bool bipartite;
  std::array<LabelTable, 2> tables = {};
  std::array<std::vector<int64_t>, 2> ends = {};
  std::vector<double> weights = {};

  int64_t size() const { return std::ssize(ends[kSource]); }
  // Both ends share their labels unless the graph is bipartite.
  LabelTable& table(End end) { return tables[bipartite ? end : kSource]; }

  // An edge without a weight weighs 1 if any other has one. An undirected one is followed by its reverse.
  void add(int64_t source, int64_t target, std::optional<double> weight, bool undirected = false) {
    if (weight && !std::exchange(weighted, true)) weights.resize(size(), 1);
    if (weighted) weights.push_back(weight.value_or(1));
    ends[kSource].push_back(source);
    ends[kTarget].push_back(target);
    if (undirected && source != target) add(/*source=*/target, /*target=*/source, weight);
  }

  // Adds the reverse of each edge, unless all of those are there already.
  void make_undirected() {
    EdgeBuilder both{weighted, bipartite, std::move(tables)};
    std::vector<std::array<int64_t, 3>> triangles[2];
    for (int64_t edge = 0; edge < size(); ++edge) {
      const auto weight = weighted ? std::optional(weights[edge]) : std::nullopt;
      both.add(ends[kSource][edge], ends[kTarget][edge], weight, /*undirected=*/true);
      const auto [low, high] = std::minmax(ends[kSource][edge], ends[kTarget][edge]);
      if (low != high)
        triangles[low == ends[kSource][edge]].push_back(
            {low, high, std::bit_cast<int64_t>(weight.value_or(1))});
    }
    for (auto& triangle : triangles) std::ranges::sort(triangle);
    if (triangles[0] == triangles[1]) std::tie(both.ends, both.weights) = std::tie(ends, weights);
    *this = std::move(both);
  }

  // Where the nodes have labels, those count instead of the sizes.
  EdgeList build(int64_t num_sources, int64_t num_targets) && {
    const int64_t count = size();
    const bool has_labels = table(kSource).size() > 0;
    EdgeList graph{Tensor::empty<int64_t>({2, count}), std::nullopt,
                   has_labels ? table(kSource).size() : num_sources,
                   has_labels ? table(kTarget).size() : num_targets, std::move(tables[kSource].labels)};
    std::ranges::move(tables[kTarget].labels, std::back_inserter(graph.labels));
    // Each vector is freed as soon as it is copied, which lowers the peak.
    for (const End end : {kSource, kTarget})
      std::ranges::copy(std::exchange(ends[end], {}), graph.edge_index.data<int64_t>() + end * count);
    if (weighted) graph.edge_weight = Tensor::from(weights, {count});
    return graph;
  }
};

}  // namespace tilewright::detail::io

// Collects edges, and the labels of their nodes, as a file yields them. Memory follows what was read, never
// a size that the file declares.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/io.hpp"

namespace tilewright::detail::io {

// Numbers labels in order of first appearance.
class LabelTable {
 public:
  int64_t size() const { return std::ssize(labels_); }
  bool contains(std::string_view label) const;
  // A new label gets the number size().
  int64_t number(std::string_view label);
  std::vector<std::string> release() && { return std::move(labels_); }

 private:
  struct Slot {
    size_t hash = 0;
    int64_t number = -1;  // negative while the slot is free
  };

  size_t probe(std::string_view label, size_t hash) const;
  void grow();

  std::vector<std::string> labels_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);  // open addressing; a power of two, at most half full
};

class EdgeBuilder {
 public:
  explicit EdgeBuilder(bool weighted) : weighted_(weighted) {}

  // `weight` counts only if the graph is weighted.
  void add(int64_t source, int64_t target, double weight) {
    sources_.push_back(source);
    targets_.push_back(target);
    if (weighted_) weights_.push_back(weight);
  }

  EdgeList build(int64_t num_sources, int64_t num_targets) &&;
  EdgeList build(LabelTable labels) &&;

 private:
  bool weighted_;
  std::vector<int64_t> sources_;
  std::vector<int64_t> targets_;
  std::vector<double> weights_;
};

}  // namespace tilewright::detail::io

// The table of labels, and the step from collected edges to tensors.
#include "kernels/io/edge_builder.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace tilewright::detail::io {
namespace {

constexpr std::hash<std::string_view> kHash;

}  // namespace

bool LabelTable::contains(std::string_view label) const {
  return slots_[probe(label, kHash(label))].number >= 0;
}

int64_t LabelTable::number(std::string_view label) {
  if (2 * labels_.size() >= slots_.size()) grow();
  const size_t hash = kHash(label);
  Slot& slot = slots_[probe(label, hash)];
  if (slot.number < 0) {
    slot = {hash, size()};
    labels_.emplace_back(label);
  }
  return slot.number;
}

// The slot that holds `label`, or the free one where it belongs.
size_t LabelTable::probe(std::string_view label, size_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.number < 0 || (slot.hash == hash && labels_[slot.number] == label)) return index;
  }
}

void LabelTable::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.number >= 0) slots_[probe(labels_[slot.number], slot.hash)] = slot;
  }
}

EdgeList EdgeBuilder::build(int64_t num_sources, int64_t num_targets) && {
  const size_t count = sources_.size();
  const Tensor index = Tensor::empty<int64_t>({2, count});
  // Each vector is freed as soon as it is copied, which lowers the peak.
  int64_t* next = index.data<int64_t>();
  for (std::vector<int64_t>* row : {&sources_, &targets_})
    next = std::ranges::copy(std::exchange(*row, {}), next).out;
  std::optional<Tensor> weight;
  if (weighted_) weight = Tensor::from(weights_, {count});
  return {index, std::move(weight), num_sources, num_targets, {}};
}

EdgeList EdgeBuilder::build(LabelTable labels) && {
  EdgeList edges = std::move(*this).build(labels.size(), labels.size());
  edges.labels = std::move(labels).release();
  return edges;
}

}  // namespace tilewright::detail::io

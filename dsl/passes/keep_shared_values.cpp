#include "dsl/passes/keep_shared_values.hpp"

#include <algorithm>
#include <map>
#include <ranges>

namespace tilewright::detail {
namespace {

using ir::Node;
using ir::Opcode;

// From this many evaluations of each element, a costly value is kept.
constexpr double kWorthKeeping = 1.5;

// Of computing a node and all that is recomputed with it. In rising order.
enum class Cost : uint8_t { Positions, Storage, Loads, Work };

struct Demand {
  // The nests and gathers that evaluate it, each with how often it does so for one element.
  std::map<int, double> users;
  // Keeping what a larger tile uses may take a change of layout.
  bool is_broadcast = false;
  bool is_multiplied = false;  // an operand of a dot is computed from it
};

class Keeper {
 public:
  Keeper(ir::Function& function, const KeepPolicy& policy)
      : function_(function), policy_(policy), costs_(function.nodes.size()), depths_(function.nodes.size()) {
    number(function.body, 0);
    choose();
    insert(function.body);
  }

 private:
  void number(const ir::Region& region, int depth) {
    for (Node* node : region) {
      order_.push_back(node);
      depths_[node->id] = depth;
      costs_[node->id] = cost_of(*node);
      for (const ir::Region& inner : node->regions)
        number(inner, depth + (node->opcode == Opcode::If ? 0 : 1));
    }
  }

  static bool is_put_off(const Node& node) { return node.is_recomputed() || node.opcode == Opcode::Load; }

  Cost cost_of(const Node& node) const {
    if (node.type.shape.empty()) return Cost::Positions;
    if (!is_put_off(node)) return Cost::Storage;
    Cost cost = node.opcode == Opcode::Load ? Cost::Loads : Cost::Positions;
    for (const Node* operand : node.operands) cost = std::max(cost, costs_[operand->id]);
    const bool is_work =
        node.opcode == Opcode::Map && (info(node.op).domain == Domain::Analytic || node.op == Op::MulHigh);
    // A chain of gathers would otherwise multiply the reads of its first tile.
    return is_work || (node.opcode == Opcode::Gather && cost != Cost::Positions) ? Cost::Work : cost;
  }

  // Users come first, so of a shared chain the last value is kept.
  void choose() {
    std::vector<Demand> demands(function_.nodes.size());
    for (const Node* node : order_ | std::views::reverse) {
      const Demand own = std::move(demands[node->id]);
      double evaluations = 0;
      bool is_looped = false;
      for (const auto& [user, count] : own.users) {
        const bool is_deeper = depths_[user] > depths_[node->id];
        evaluations += is_deeper ? kWorthKeeping : count;
        is_looped |= is_deeper;
      }
      // A loop repays that change.
      const bool load_may_stay = !own.is_broadcast || is_looped;
      const bool stored =
          !is_put_off(*node) || (evaluations >= kWorthKeeping && !is_read_in_place(*node, own) &&
                                 try_to_keep(*node, load_may_stay));

      for (const Node* operand : node->operands) {
        Demand& demand = demands[operand->id];
        demand.is_broadcast |= !stored && (own.is_broadcast || node->opcode == Opcode::Broadcast);
        demand.is_multiplied |=
            node->opcode == Opcode::Stage || (own.is_multiplied && !stored && node->opcode != Opcode::Load);
        if (node->opcode == Opcode::Gather && operand == node->operands[0]) {
          const double share = static_cast<double>(node->type.shape.product()) /
                               static_cast<double>(operand->type.shape.product());
          demand.users[node->id] = share * (stored ? 1 : evaluations);
        } else if (stored) {
          demand.users[node->id] = 1;
        } else {
          demand.users.insert(own.users.begin(), own.users.end());
        }
      }
    }
  }

  // On its way to a dot, a load is left to the software pipeline, also where it is transposed or unpacked.
  static bool is_read_in_place(const Node& node, const Demand& demand) {
    if (!demand.is_multiplied || node.type.shape.empty()) return false;
    const Node& source = node.opcode == Opcode::Gather ? *node.operands[0] : node;
    return (source.opcode == Opcode::Load && !demand.is_broadcast) ||
           (demand.users.size() == 1 && !is_floating(node.type.element));
  }

  // Compilers leave these in a loop that does not change them, since they branch.
  static bool is_scalar_division(const Node& node) {
    const bool divides = node.op == Op::Div || node.op == Op::Mod || node.op == Op::CeilDiv;
    return node.opcode == Opcode::Map && divides && node.type.shape.empty() &&
           !is_floating(node.type.element) && node.operands[1]->opcode != Opcode::Constant;
  }

  bool try_to_keep(const Node& node, bool load_may_stay) {
    if (is_scalar_division(node)) return keeps_.emplace(&node, nullptr).second;
    // Offsets and masks must stay expressions, since contiguity and bounds are read from those. One that is
    // looked up in a kept table is cheap to look up again.
    const bool is_gathered = node.opcode == Opcode::Gather && node.operands[0]->opcode != Opcode::Keep;
    const bool is_data =
        !node.type.pointer && (is_floating(node.type.element) || node.type.element == DType::U32 ||
                               node.opcode == Opcode::Load || is_gathered);
    const bool only_repeats = node.opcode == Opcode::Broadcast || node.opcode == Opcode::ExpandDims;
    const Cost cost = costs_[node.id];
    const bool is_costly = cost == Cost::Work || (cost == Cost::Loads && policy_.loads && load_may_stay);
    const int64_t bytes = node.type.shape.product() * size_of(node.type.element);
    if (!is_data || only_repeats || !is_costly || bytes > policy_.bytes) return false;
    policy_.bytes -= bytes;
    keeps_[&node] = nullptr;
    return true;
  }

  void insert(ir::Region& region) {
    ir::Region rewritten;
    for (Node* node : region) {
      for (Node*& operand : node->operands) operand = keeps_.contains(operand) ? keeps_[operand] : operand;
      rewritten.push_back(node);
      if (keeps_.contains(node)) {
        keeps_[node] = function_.add(
            {.opcode = Opcode::Keep, .type = node->type, .operands = {node}, .where = node->where});
        rewritten.push_back(keeps_[node]);
      }
      for (ir::Region& inner : node->regions) insert(inner);
    }
    region = std::move(rewritten);
  }

  ir::Function& function_;
  KeepPolicy policy_;  // with the bytes that are left
  std::vector<const Node*> order_;
  std::vector<Cost> costs_;  // by node
  std::vector<int> depths_;  // of loops, by node
  std::map<const Node*, Node*> keeps_;
};

}  // namespace

void keep_shared_values(ir::Function& function, const KeepPolicy& policy) {
  const Keeper keeper(function, policy);
}

}  // namespace tilewright::detail

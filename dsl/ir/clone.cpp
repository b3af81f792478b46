#include "dsl/ir/ir.hpp"

namespace tilewright::detail::ir {

Function clone(const Function& function) {
  Function copy;
  copy.name = function.name;
  copy.argument_names = function.argument_names;
  copy.parameters = function.parameters;
  copy.scratch = function.scratch;
  copy.scans = function.scans;
  copy.messages = function.messages;
  copy.body = function.body;
  copy.nodes = function.nodes;

  const auto redirect = [&](std::vector<Node*>& nodes) {
    for (Node*& node : nodes) node = &copy.nodes[node->id];
  };
  redirect(copy.body);
  for (ScanRule& scan : copy.scans) {
    redirect(scan.combiner.body);
    redirect(scan.combiner.results);
  }
  for (Node& node : copy.nodes) {
    redirect(node.operands);
    for (Region& region : node.regions) redirect(region);
  }
  return copy;
}

}  // namespace tilewright::detail::ir

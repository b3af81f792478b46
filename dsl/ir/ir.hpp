// The tile IR: what a trace records and the interpreter runs.
//
// It is typed SSA with structured control flow. Conversions and broadcasts are explicit, so the operands of
// an element-wise node agree in shape. A tl::Var is a Variable node, reached through Read and Write.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "tilewright/detail/trace.hpp"

namespace tilewright::detail::ir {

enum class Opcode : uint8_t {
  // Pure, and computed wherever they are used.
  Parameter,    // attribute: its number
  Scratch,      // attribute: its number
  Argument,     // of a Combiner; attribute: its number
  Constant,     // attribute: its word
  ProgramId,    // attribute: the grid axis
  NumPrograms,  // attribute: the grid axis
  Arange,       // attribute: the first value
  ExpandDims,   // (tile); attribute: the new axis
  Broadcast,    // (tile), aligned at the last axis
  Map,          // `op` on each element
  Offset,       // (pointer, elements)
  Gather,       // (tile, an index for each of its axes); 0 where an index is out of range
  MultipleOf,   // (tile), unchanged; attribute: what divides each element, by the user's promise
  // Pure, and computed once, into storage.
  Keep,    // (tile), unchanged
  Reduce,  // (tile) by `op`; attribute: a bit for each axis that goes
  Scan,  // (tiles..., captured scalars...), inclusive; attribute: the number of its ScanRule; gives the first
         // tile
  Field,  // (scan); attribute: which of its other tiles
  Dot,    // (a, b, accumulator); attribute: 1 if the operands may be rounded to tf32
  Stage,  // (tile), unchanged, as an operand of an Accumulate; attribute: a stage_attribute
  Sort,   // (tile) of u32 or u64, upwards along its last axis, whose extent is a power of two
  // These happen where they stand.
  Load,        // (pointer, mask, other)
  Store,       // (pointer, value, mask)
  Atomic,      // (pointer, value, mask) by `op`, then for a compare-and-swap (expected); attribute: the order
  Check,       // (condition, values...); attribute: the number of its Message
  Print,       // (mask, values...); likewise
  Prefetch,    // (pointer), a scalar or a vector; attribute: how many elements
  Variable,    // (initial value)
  Read,        // (variable)
  Write,       // (variable, value)
  Accumulate,  // (variable, staged a, staged b): what a pass makes of a Dot; attribute: the same
  // Control flow.
  For,   // (start, end, step) {body}; its value is the counter
  Loop,  // {body}, until a Break
  If,    // (condition) {then} {else}
  Break,
  Continue,
  Return,
};

std::string_view to_string(Opcode opcode);

// Side 0 is the left operand.
constexpr int64_t stage_attribute(int side, bool is_tf32) { return side + (is_tf32 ? 2 : 0); }

struct Type {
  DType element = DType::Bool;
  bool pointer = false;  // to `element`
  Shape shape = {};

  friend bool operator==(const Type&, const Type&) = default;
};

std::string to_string(const Type& type);

struct Node;
using Region = std::vector<Node*>;

struct Node {
  Opcode opcode;
  Type type = {};
  std::vector<Node*> operands = {};
  int64_t attribute = 0;
  Op op = Op::Add;
  Location where = {};
  std::vector<Region> regions = {};
  int id = -1;

  bool is_pure() const { return opcode <= Opcode::Sort; }
  bool is_recomputed() const { return opcode < Opcode::Keep; }
  bool writes_memory() const { return opcode == Opcode::Store || opcode == Opcode::Atomic; }
  bool writes_variable() const { return opcode == Opcode::Write || opcode == Opcode::Accumulate; }
  // Whether it is there for its effect, and not for a value.
  bool has_effect() const { return opcode >= Opcode::Store && opcode <= Opcode::Prefetch; }
  bool orders_memory() const {
    return opcode == Opcode::Atomic && static_cast<MemoryOrder>(attribute) != MemoryOrder::Relaxed;
  }
};

// One 8-byte argument of the compiled kernel. A View is several, and a Constexpr none.
struct Parameter {
  enum class Role : uint8_t { Pointer, Scalar, Size, Stride };
  enum class Target : uint8_t { Tensor, TensorList, Table };

  bool points_at_tensors() const { return role == Role::Pointer && target != Target::Table; }

  Role role;
  DType element;
  int position;  // in the kernel's signature
  int dim = 0;   // of a Size or a Stride
  // A Pointer to a TensorList reaches all of its tensors. One to a Table points at what the launch has packed
  // for a list.
  Target target = Target::Tensor;
};

// A function of scalars, from two states to one. Its arguments are the fields of the earlier state, those of
// the later one, and then the scalars that it has captured. Its nodes belong to no region.
struct Combiner {
  std::vector<Node*> body;  // arguments, constants and maps, with operands first
  std::vector<Node*> results;
};

struct ScanRule {
  int axis;
  Combiner combiner;
};

// Memory that is private to a program.
struct Scratch {
  DType element;
  int64_t count;
  Location where;
};

// A program's three ids and a lane's position, then the user's values.
inline constexpr int kMaxShownValues = 3 + kMaxTileRank + kMaxMessageValues;

// What a Check or a Print says.
struct Message {
  std::string subject;  // what an error starts with
  std::string pattern;
  int place_values;  // how many of the values say where it comes from: none, or the ids and a position
  std::vector<DType> types;
  Location where;
  bool prints;
};

struct Function {
  Function() = default;
  Function(Function&&) = default;  // a copy would point into the original: see clone

  // The new node belongs to no region yet.
  Node* add(Node node) {
    node.id = static_cast<int>(nodes.size());
    return &nodes.emplace_back(std::move(node));
  }

  std::string name;
  std::vector<std::string> argument_names;  // empty if the kernel gives none
  std::vector<Parameter> parameters;
  std::vector<Scratch> scratch;
  std::vector<ScanRule> scans;
  std::vector<Message> messages;
  Region body;
  std::deque<Node> nodes;
};

// Visits each node in program order, a node before its regions.
template <class Visitor>
void walk(const Region& region, const Visitor& visit) {
  for (Node* node : region) {
    visit(*node);
    for (const Region& inner : node->regions) walk(inner, visit);
  }
}

// "file.cpp:12: in kernel k: `problem`"
[[noreturn]] void reject(const std::string& kernel, Location where, const std::string& problem);

Function clone(const Function& function);

// "file.cpp:12", without the folders.
std::string short_location(Location where);

// "argument 2", or "argument 2 (out)" where the kernel has names. `position` counts from 0.
std::string describe_argument(std::span<const std::string> names, size_t position);

std::string print(const Function& function);

// Throws an internal error if the function is ill-typed, or uses a value where it is not defined.
void verify(const Function& function);

}  // namespace tilewright::detail::ir

// The nest IR: a kernel as scalar statements and loop nests, which both code generators start from.
//
// A tile is not a value here. Each effect is a nest over its tile's shape, and computes what it needs from
// the position, so element-wise chains fuse by construction. Only what cannot be recomputed gets storage:
// variables, reductions, scans and sorts, the results of atomics, loads that a write would overtake, and what
// is costly and shared. That storage is a buffer like any other, so a change of shape or order is only index
// arithmetic.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dsl/ir/ir.hpp"
#include "dsl/nest/builder.hpp"
#include "dsl/nest/extension.hpp"

namespace tilewright::detail::nest {

// Tiles and scratch memory are aligned to this many bytes.
inline constexpr int kTileAlignment = 16;

// Buffer n is parameter n, whether or not that is a pointer. The program's scratch memory follows
// those, and then its tiles.
struct Buffer {
  DType element;                   // never Bool: bools are stored as u8
  std::optional<Shape> tile = {};  // the shape of a tile, which is row-major
  int64_t scratch = 0;             // the elements of scratch memory
  int alignment = 1;               // bytes
  int base = 0;                    // the buffer through which this one is addressed; usually itself
  int alias_class = 0;             // buffers of different classes never overlap where one is written
  bool written = false;            // this, or anything of its class
  bool merges = false;             // its updates may be merged, reassociated and delayed
  bool write_only = false;         // its stores need not pass through a cache
  bool is_operand = false;         // a tile in which an operand of a dot is staged
  Location where = {};             // the source line that a private buffer comes from
  Extension attribute = {};

  bool is_private() const { return tile || scratch > 0; }
  int64_t elements() const { return tile ? tile->product() : scratch; }  // of a private one
  // Whether another program may write it while this one runs.
  bool may_change_meanwhile() const { return written && !is_private(); }
};

// The mask of a Check holds where the check fails.
enum class Effect : uint8_t { Store, Atomic, Reduce, Check, Print };

// A place in a buffer, for each position of a nest.
struct Place {
  int buffer;
  Expr offset;
};

inline Place place_of(Expr load) { return {static_cast<int>(load->number), load->offset()}; }

// For each position within `extents` at which `mask` holds, in any order or at once: the effect.
struct Nest {
  Effect effect;
  Shape extents;
  Expr mask;
  Expr value;                        // what is stored or combined
  std::optional<Place> target = {};  // for all but a Check and a Print
  Location where = {};

  Op combine = Op::Add;                 // Atomic and Reduce
  std::optional<Place> old_value = {};  // Atomic: where its result goes, if that is used
  Expr expected = nullptr;              // Atomic: only of a compare-and-swap
  Axes reduced = 0;                     // Reduce
  int message = 0;                      // Check and Print: its number
  std::vector<Expr> shown = {};         // Check and Print: the values in the message
  Extension attribute = {};

  std::vector<Expr*> roots();
  std::vector<Expr> roots() const;
  // The loads under the roots, each once.
  std::vector<Expr> loads() const;
  // All that it writes or reads.
  std::vector<Place> places() const;
};

struct Statement;
using Block = std::vector<Statement>;

struct Assign {
  enum class Mode : uint8_t { Constant, Variable, Update };  // the first two declare the local

  Mode mode;
  Expr local;
  Expr value;
};

// Replaces the elements of some tiles by their running totals along one axis. Seen as [outer, length, inner],
// that is the middle one.
struct Scan {
  std::vector<int> tiles;
  // Each has a value for each tile: two states of locals, and what is made of them.
  std::vector<Expr> earlier;
  std::vector<Expr> later;
  std::vector<Expr> combined;
  int axis;
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Sorts each line of a tile of u32 or u64 upwards. The length is a power of two.
struct Sort {
  int tile;
  int64_t lines;
  int64_t length;
};

// Adds the product of two staged tiles to a tile.
struct Dot {
  int total;
  std::array<Place, 2> operands;  // an offset is that of a slot
  std::array<int, 2> inner_axes;  // the axis of each operand that its tile has last
  bool is_tf32;
  Location where;
  Extension attribute = {};
};

// The start may vary along axis 0, which has `rows`.
struct Prefetch {
  Place start;
  int64_t count;
  int64_t rows;
};

struct For {
  Expr counter;
  Expr start;
  Expr condition;
  Expr step;
  Block body;
  Interval range = {};      // of the counter, within the body
  bool is_entered = false;  // the condition holds at the start, and is first tested after the body
};

struct Loop {
  Block body;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};

enum class Signal : uint8_t {
  Break,
  Continue,
  Return,
  Fence,  // orders this program's accesses for other programs
};

struct Statement : std::variant<Nest, Assign, Scan, Sort, Dot, Prefetch, For, Loop, If, Signal, Extension> {
  using variant::variant;

  bool is(Signal signal) const {
    return std::holds_alternative<Signal>(*this) && std::get<Signal>(*this) == signal;
  }
  bool is_jump() const { return std::holds_alternative<Signal>(*this) && !is(Signal::Fence); }
  // The blocks directly inside.
  std::vector<Block*> blocks();
  std::vector<const Block*> blocks() const;
  // The tiles that a Scan or a Sort changes in place.
  std::vector<int> rearranged_tiles() const;
  // The buffers that the statement itself writes, without those of the statements inside.
  std::vector<int> written_buffers() const;
  std::vector<int> read_buffers() const;
};

struct Program {
  std::string name;
  std::vector<ir::Parameter> parameters;
  std::vector<Buffer> buffers;
  Block body;
  Builder builder;
  int64_t locals = 0;  // all have lower numbers

  Expr new_local(Interval range = {}, int64_t divisor = 1) {
    return builder.leaf(Kind::Local, DType::I64, locals++, range, divisor);
  }
  // Returns the new buffer's number.
  int new_tile(DType element, const Shape& shape, Location where);
  // The name of a tile, of scratch memory or of any parameter, in dumps and in generated code.
  std::string name_of(int buffer) const;
  // The place of a point in a row-major tile.
  Place place(int tile, const std::vector<Expr>& point);
  // The same, in a nest of the tile's own shape.
  Place place(int tile);
  // An unmasked load from a tile.
  Expr load(const Place& place);

  // Whether the nest's updates may be merged.
  bool merges(const Nest& nest) const {
    return nest.effect == Effect::Atomic && buffers[nest.target->buffer].merges;
  }
};

// Visits each statement in program order, a statement before its blocks.
void walk(Block& block, const std::function<void(Statement&)>& visitor);
void walk(const Block& block, const std::function<void(const Statement&)>& visitor);
void for_each_nest(Block& block, const std::function<void(Nest&)>& visitor);

// Visits each statement of one kind.
template <class Kind, class SomeBlock, class Visitor>
void for_each(SomeBlock& block, const Visitor& visitor) {
  using SomeStatement = std::conditional_t<std::is_const_v<SomeBlock>, const Statement, Statement>;
  walk(block, [&](SomeStatement& statement) {
    if (auto* found = std::get_if<Kind>(&statement)) visitor(*found);
  });
}

// Visits `block` and each block in it, the innermost first.
void for_each_block(Block& block, const std::function<void(Block&)>& visitor);

// Whether `test` holds for a statement of `block`, at any depth.
bool any_statement(const Block& block, const std::function<bool(const Statement&)>& test);

template <class Kind>
bool contains(const Block& block) {
  return any_statement(block,
                       [](const Statement& statement) { return std::holds_alternative<Kind>(statement); });
}

// Replaces each statement, the innermost first, by those that `rewrite` returns.
void expand(Block& block, const std::function<Block(Statement&)>& rewrite);

// Throws an internal error, which names the pass before it, if the program is ill-formed.
void verify(const Program& program, std::string_view pass);

}  // namespace tilewright::detail::nest

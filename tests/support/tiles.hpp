// Tests of operations on whole tiles: one program loads its inputs as tiles, and hands results back.
#pragma once

#include "tests/support/devices.hpp"

namespace tilewright::testing {

// A tile on the host. Every element type fits in a double, at the sizes that tests use.
struct Array {
  Shape shape;
  std::vector<double> values;

  double at(const Shape& position) const;
  // Any NaN equals any other.
  bool operator==(const Array& other) const;
};

void PrintTo(const Array& array, std::ostream* out);

Array tabulate(const Shape& shape, const std::function<double(Shape position)>& element);
// Whole numbers.
Array random_array(const Shape& shape, int low, int high, unsigned seed = 1);
// Applies `function` to each line along `axis`. What it returns has the same length for each.
Array along(int axis, const Array& array,
            const std::function<std::vector<double>(std::vector<double>)>& function);

// What a test's kernel reads from and writes to.
class Tiles {
 public:
  Tiles(const tl::Ptr<const double>& in, const tl::Ptr<double>& out, const std::vector<Array>& inputs,
        std::vector<Array>& outputs)
      : in_(in), out_(out), inputs_(inputs), outputs_(outputs) {}

  template <class T, int Rank>
  tl::Tile<T, Rank> get(int input) const {
    return tl::cast<T>(tl::Tile<double, Rank>(load(input)));
  }

  template <class X>
  void put(const X& x) {
    store(detail::lower(x, {}));
  }

 private:
  detail::Value load(int input) const;
  void store(detail::Value tile);

  tl::Ptr<const double> in_;
  tl::Ptr<double> out_;
  const std::vector<Array>& inputs_;
  std::vector<Array>& outputs_;
};

// What `body` has put, in order.
std::vector<Array> run_on_tiles(Device device, const std::vector<Array>& inputs,
                                const std::function<void(Tiles&)>& body, int warps = 4);

}  // namespace tilewright::testing

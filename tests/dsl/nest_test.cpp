// The printer and the verifier of the nest IR, on programs that are built by hand.
#include "dsl/nest/print.hpp"
#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using namespace detail;
using namespace detail::nest;

// It doubles a tile.
class NestProgram : public ::testing::Test {
 protected:
  NestProgram() {
    program_.name = "doubles";
    const Place cell = program_.place(program_.new_tile(DType::F32, {4, 8}, {}));
    const Expr value = program_.load(cell);
    program_.body.emplace_back(
        Nest{Effect::Store, {4, 8}, b_.boolean(true), b_.map(Op::Add, value, value), cell});
  }

  Nest& nest() { return std::get<Nest>(program_.body.front()); }
  std::string verdict() const {
    return message_of([&] { verify(program_, "fold"); });
  }

  Program program_;
  Builder& b_ = program_.builder;
};

TEST_F(NestProgram, IsWellFormedAndPrints) {
  EXPECT_EQ(verdict(), "no error");
  EXPECT_THAT(print(program_),
              AllOf(HasSubstr("tile0: f32[4, 8]"),
                    HasSubstr("%0 = i * 8 + j\n    %1 = tile0[%0]\n    tile0[%0] = %1 + %1\n")));
}

TEST_F(NestProgram, AFaultNamesThePassAndTheNest) {
  nest().value = b_.integer(1);
  EXPECT_THAT(verdict(), AllOf(HasSubstr("kernel doubles: after the pass fold, in the store over [4, 8]"),
                               HasSubstr("another type than its buffer")));
}

TEST_F(NestProgram, AnIndexNeedsItsAxis) {
  nest().extents = {32};
  EXPECT_THAT(verdict(), HasSubstr("an index belongs to no axis"));
}

TEST_F(NestProgram, ALocalEndsWithItsBlock) {
  const Expr local = program_.new_local();
  const Assign declaration{Assign::Mode::Constant, local, b_.integer(1)};
  nest().mask = b_.map(Op::Lt, local, b_.integer(5));
  program_.body.insert(program_.body.begin(), If{b_.boolean(true), {declaration}, {}});
  EXPECT_THAT(verdict(), HasSubstr("a local is used outside its scope"));
  program_.body.front() = declaration;
  EXPECT_EQ(verdict(), "no error");
  program_.body.emplace_back(Assign{Assign::Mode::Update, local, b_.integer(2)});
  EXPECT_THAT(verdict(), HasSubstr("what is updated is no variable"));
}

TEST_F(NestProgram, ABreakNeedsALoop) {
  program_.body.emplace_back(Signal::Break);
  EXPECT_THAT(verdict(), HasSubstr("is in no loop"));
  program_.body.back() = Loop{{Signal::Break}};
  EXPECT_EQ(verdict(), "no error");
}

}  // namespace
}  // namespace tilewright::testing

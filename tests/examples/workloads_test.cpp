// The examples of the bundled operators, run as programs.
#include "tests/examples/run_example.hpp"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;

int count_of(const std::string& word, const std::string& text) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

// Output with so many checks, all of which passed.
MATCHER_P(IsRight, checks, "") { return count_of(" right", arg) == checks && count_of("WRONG", arg) == 0; }

std::string write(const TemporaryFolder& folder, const char* name, const char* content) {
  detail::replace_file(folder.path() / name, content);
  return folder.path() / name;
}

class Workloads : public ExampleTest {};

RUN_ON(Workloads, "cpu", "gpu");

TEST_P(Workloads, GatherScatterTimesAnEdgeIndexAndAGraph) {
  EXPECT_THAT(
      output_of("gather_scatter"),
      AllOf(IsRight(2), HasSubstr("10000 targets, 200000 edges"), HasSubstr("sum of 32 features"),
            ContainsRegex("edge_index.*forward:.*Graph.*building:.*forward:"), Not(HasSubstr("backward:"))));
}

TEST_P(Workloads, GatherScatterChecksItsGradients) {
  EXPECT_THAT(output_of("gather_scatter", {"--reduce", "max", "--backward"}),
              AllOf(IsRight(4), HasSubstr("max of"), HasSubstr("backward:")));
  EXPECT_THAT(output_of("gather_scatter", {"--reduce", "mul", "--backward", "--weighted"}),
              AllOf(IsRight(6), HasSubstr("weighted mul of")));
}

TEST_P(Workloads, SegmentReduceIsRightForEachReduction) {
  for (const std::string reduce : {"sum", "mean", "min", "max", "mul"}) {
    EXPECT_THAT(output_of("segment_reduce", {"--reduce", reduce}),
                AllOf(IsRight(1), HasSubstr(reduce + " of"), HasSubstr("GB/s")));
  }
}

TEST_P(Workloads, RgcnIsRightWithEmptyRelationsAndOddWidths) {
  EXPECT_THAT(output_of("rgcn"), AllOf(IsRight(1), HasSubstr("46 relations"), HasSubstr("time:")));
  EXPECT_THAT(output_of("rgcn", {"--relations", "30000", "--features", "5"}), IsRight(1));
}

TEST_P(Workloads, MessagesTrain) {
  EXPECT_THAT(output_of("graph_transformer"), IsRight(2));
  EXPECT_THAT(output_of("schnet"), IsRight(1));
}

TEST_P(Workloads, GatListsItsTimeByKernel) {
  EXPECT_THAT(output_of("gat"), AllOf(IsRight(1), ContainsRegex("project +3 "),
                                      ContainsRegex("gat_aggregate +[0-9]"), ContainsRegex("elu +2 ")));
}

TEST_P(Workloads, GatGivesEachNodeOneSelfLoop) {
  const TemporaryFolder folder;
  EXPECT_THAT(output_of("gat", {write(folder, "graph.txt", "0 1\n1 1\n1 1\n4 1\n")}),
              AllOf(IsRight(1), HasSubstr("7 edges with a self loop")));
}

TEST_P(Workloads, GroupNormShowsItsVectorLoop) {
  EXPECT_THAT(output_of("group_norm"), AllOf(IsRight(2), HasSubstr("(2, 960, 96, 96)"),
                                             ContainsRegex("for_vectors<[0-9]+>\\(0, 30, 30.*store\\("),
                                             HasSubstr("in a masked tail")));
}

TEST_P(Workloads, GroupNormIsRightWhereTheLastTileIsNotFull) {
  EXPECT_THAT(output_of("group_norm", {"--size", "7"}), AllOf(IsRight(2), HasSubstr("(2, 960, 7, 7)")));
}

TEST_P(Workloads, IndexAddSkipsTheShapesBeyondItsLimit) {
  const std::string output = output_of("index_add", {"--max-elements", "2560000"});
  EXPECT_THAT(output, IsRight(7));
  EXPECT_EQ(count_of("skipped: more than 2560000 elements", output), 5);
}

TEST_P(Workloads, RandomWalkRunsOnAGeneratedGraph) {
  EXPECT_THAT(output_of("random_walk"),
              AllOf(IsRight(1), HasSubstr("10000 of length 80"), HasSubstr("steps a second")));
}

TEST_P(Workloads, RandomWalkFollowsItsOptions) {
  const TemporaryFolder folder;
  // A square whose edges run both ways: after the first step, each leads either back or far.
  const std::string square = write(folder, "square.txt", "0 1\n1 0\n1 2\n2 1\n2 3\n3 2\n3 0\n0 3\n");
  EXPECT_THAT(output_of("random_walk", {square, "--length", "10", "--p", "1e-30"}),
              AllOf(IsRight(1), HasSubstr("40, of which 36 go back")));
  EXPECT_THAT(output_of("random_walk", {square, "--length", "10", "--q", "1e-30"}),
              AllOf(IsRight(1), HasSubstr("40, of which 0 go back")));
  EXPECT_THAT(output_of("random_walk", {write(folder, "dead_end.txt", "0 1\n"), "--length", "3"}),
              AllOf(IsRight(1), HasSubstr("6, of which 0 go back and 5 stay")));
}

TEST_P(Workloads, AreRightOnRealGraphs) {
  if (!real_graphs()) GTEST_SKIP() << "TILEWRIGHT_DATA_DIR has no graphs";
  EXPECT_THAT(output_of("gat", {*real_graphs() / "citeseer.cites", "--relabel"}),
              AllOf(IsRight(1), HasSubstr("3327 targets, 4732 edges")));
  EXPECT_THAT(output_of("random_walk", {*real_graphs() / "citeseer.cites", "--relabel"}), IsRight(1));
  EXPECT_THAT(
      output_of("random_walk", {*real_graphs() / "email-Enron.txt.gz", "--length=10", "--p=0.5", "--q=2"}),
      AllOf(IsRight(1), HasSubstr("36692 of length 10, with p = 0.5 and q = 2")));
}

TEST(GroupNormExample, TakesItsLanesFromTheGeneratedSource) {
  const ScopedVariable target("TILEWRIGHT_CPU_TARGET", "baseline");
  EXPECT_THAT(run_example("group_norm", {"--size", "1", "--device", "interp"}).output,
              AllOf(IsRight(2), HasSubstr("for_vectors<4>"),
                    HasSubstr("7 x 4 in full vectors + 2 in a masked tail")));
}

TEST(WorkloadExamples, BadInputIsNamed) {
  const TemporaryFolder folder;
  const auto expect_error = [](const char* name, const std::vector<std::string>& arguments,
                               const char* cause) {
    const detail::ProcessResult result = run_example(name, arguments);
    EXPECT_TRUE(result.failed) << name;
    EXPECT_THAT(result.output, AllOf(HasSubstr("error: "), HasSubstr(cause))) << name;
  };
  for (const char* name : {"gat", "random_walk"}) {
    expect_error(name, {folder.path() / "absent.txt"}, "No such file");
    expect_error(name, {write(folder, "damaged.txt", "0 1\n1\n")}, "damaged.txt:2:");
    expect_error(name, {write(folder, "sparse.txt", "0 1000000000000\n")}, "--relabel");
    expect_error(
        name, {write(folder, "wide.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n")},
        "wide.mtx has 2 rows and 3 columns, but must be a square matrix");
  }
  for (const char* name : {"gather_scatter", "segment_reduce"}) {
    expect_error(name, {"--reduce", "median"},
                 "reduce is 'median', but must be one of sum, mean, min, max, mul");
    expect_error(name, {"graph.txt"}, "unexpected argument 'graph.txt'");
  }
  expect_error("random_walk", {"--length", "1.5"}, "--length is '1.5', but must be a positive whole number");
  expect_error("random_walk", {"--length", "9223372036854775807"}, "steps do not fit in memory");
  expect_error("random_walk", {"--p", "0"}, "--p is '0', but must be a positive number");
  expect_error("random_walk", {"--q", "nan"}, "--q is 'nan'");
  expect_error("group_norm", {"--size", "4000000000"}, "do not fit in memory");
  expect_error("index_add", {"--max-elements", "many"}, "--max-elements is 'many'");
}

}  // namespace
}  // namespace tilewright::testing

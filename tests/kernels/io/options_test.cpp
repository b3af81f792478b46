// The options with which a caller says what a graph file means.
#include "tests/kernels/io/files.hpp"

namespace tilewright::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using ReadOptions = FileTest;

TEST_F(ReadOptions, ColumnsChoosesByNameOrPosition) {
  const std::string ratings = "userId,movieId,rating,timestamp\n1,3,4.5,964982703\n2,1,3,964981247\n";
  EXPECT_EQ(read(ratings, {.columns = {"userId", "movieId", "rating"}}), "4x4: 1>3*4.5 2>1*3");
  EXPECT_EQ(read(ratings, {.columns = {0, 1, 2}}), "4x4: 1>3*4.5 2>1*3");
  EXPECT_EQ(read(ratings, {.columns = {"movieId", 0}}), "4x4: 3>1 1>2");
  EXPECT_EQ(read(ratings, {.relabel = true, .columns = {0, 1}}), "3x3: 1>3 2>1");
  EXPECT_THAT(read(ratings), HasSubstr("with columns"));
  EXPECT_EQ(read("# a b c\n1 2 3\n", {.columns = {"c", "a"}}), "4x4: 3>1");
}

TEST_F(ReadOptions, ColumnsReadsAWideFileWithoutAHeader) {
  EXPECT_THAT(read("1 2 5 99\n2 0 6 99\n"), HasSubstr("with columns"));
  EXPECT_EQ(read("1 2 5 99\n2 0 6 99\n", {.columns = {0, 1, 2}}), "3x3: 1>2*5 2>0*6");
  EXPECT_EQ(read("x\t\t1\t2\ny\tz\t2\t0\n", {.columns = {2, 3}}), "3x3: 1>2 2>0");
  EXPECT_EQ(read("ann,knows,bob\ncy,likes,di\n", {.relabel = true, .columns = {0, 2}}), "4x4: ann>bob cy>di");
  EXPECT_THAT(read("1 2 5 99\n2 0 99\n", {.columns = {0, 1, 2}}), StartsWith("g:2: expected 4 fields"));
}

TEST_F(ReadOptions, ColumnsReadsATableOfPandasWithoutNames) {
  const std::string table = ",0,1\n0,5,7\n1,7,2\n";
  EXPECT_THAT(read(table), HasSubstr("with columns"));
  EXPECT_THAT(relabel("Unnamed: 0" + table), HasSubstr("with columns"));
  EXPECT_EQ(read(table, {.columns = {1, 2}}), "8x8: 5>7 7>2");
  EXPECT_EQ(read(table, {.columns = {"0", "1"}}), "8x8: 5>7 7>2");
  EXPECT_EQ(read(table, {.columns = {1, 2}, .skip_rows = 1}), "8x8: 5>7 7>2");
}

TEST_F(ReadOptions, ColumnsMustBeInTheFile) {
  EXPECT_THAT(read("a,b\n0,1\n", {.columns = {"a", "c"}}), HasSubstr("columns has 'c'"));
  EXPECT_THAT(read("a,b\n0,1\n", {.columns = {"a", 0}}), HasSubstr("column 0 twice"));
  EXPECT_THAT(read("0,1\n", {.columns = {0, 2}}),
              StartsWith("g:1: expected the fields that columns chooses"));
  EXPECT_THAT(read("%%MatrixMarket matrix coordinate pattern general\n", {.columns = {0, 1}}),
              HasSubstr("without columns"));
}

TEST_F(ReadOptions, SkipRowsCountsEveryLine) {
  EXPECT_EQ(read("7 7\n\n# note\n8 8\nto,from\n0,1\n", {.skip_rows = 4}), "2x2: 1>0");
  EXPECT_EQ(read("who whom\nann bob\n", {.relabel = true, .skip_rows = 1}), "2x2: ann>bob");
  EXPECT_EQ(read("ann bob\n1 2\n", {.relabel = true, .skip_rows = 0}), "4x4: ann>bob 1>2");
  EXPECT_EQ(read("Title\n%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", {.skip_rows = 1}),
            "2x2: 1>0");
  EXPECT_THAT(read("7 7\n0 1\n1 x\n", {.skip_rows = 1}), StartsWith("g:3: "));
  EXPECT_THAT(read("0 1\n", {.skip_rows = 5}), StartsWith("g: the file is empty after skip_rows"));
}

TEST_F(ReadOptions, UndirectedAddsTheReverses) {
  EXPECT_EQ(read("0 1 5\n2 2 6\n", {.undirected = true}), "3x3: 0>1*5 1>0*5 2>2*6");
  EXPECT_EQ(read("ann bob\n", {.relabel = true, .undirected = true}), "2x2: ann>bob bob>ann");
  EXPECT_EQ(read("0 1 5\n1 0 5\n", {.undirected = true}), "2x2: 0>1*5 1>0*5");
  EXPECT_EQ(read("0 1 5\n1 0 6\n", {.undirected = true}), "2x2: 0>1*5 1>0*5 1>0*6 0>1*6");
  const std::string matrix = "%%MatrixMarket matrix coordinate pattern ";
  for (const std::string symmetry : {"general", "symmetric"})
    EXPECT_EQ(read(matrix + symmetry + "\n2 2 1\n2 1\n", {.undirected = true}), "2x2: 0>1 1>0");
  EXPECT_THAT(read(matrix + "general\n2 3 0\n", {.undirected = true}), HasSubstr("without undirected"));
}

TEST_F(ReadOptions, BipartiteKeepsTwoSetsOfNodes) {
  EXPECT_EQ(read("0 4\n1 0\n", {.bipartite = true}), "2x5: 0>4 1>0");
  const EdgeList graph = read_graph(save("g", "7 7\n7 9\n"), {.relabel = true, .bipartite = true});
  EXPECT_THAT(graph.edge_index.to_vector<int64_t>(), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(graph.labels, ElementsAre("7", "7", "9"));
  EXPECT_EQ(describe(graph), "1x2: 7>7 7>9");
  EXPECT_EQ(read("%%MatrixMarket matrix coordinate pattern general\n2 9 2\n1 9\n2 9\n",
                 {.relabel = true, .bipartite = true}),
            "1x2: 9>1 9>2");
}

TEST_F(ReadOptions, AreCheckedBeforeTheFileIsOpened) {
  const std::pair<ReadGraphOptions, const char*> cases[] = {
      {{.columns = {0}}, "but has 1"},
      {{.columns = {0, 1, 2, 3}}, "but has 4"},
      {{.columns = {0, -1}}, "positions count from 0"},
      {{.skip_rows = -1}, "skip_rows is -1"},
      {{.undirected = true, .bipartite = true}, "cannot be undirected"}};
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { read_graph(path("absent"), refused.first); },
                testing::ThrowsMessage<Error>(HasSubstr(refused.second)));
  }
}

}  // namespace
}  // namespace tilewright::test

// What a graph file states is honoured. What it leaves open is refused, with the option that settles it.
#include "tests/kernels/io/files.hpp"

namespace tilewright::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using FileMeaning = FileTest;

auto is_refusal_naming(const char* cause) { return AllOf(StartsWith("g:"), HasSubstr(cause)); }

TEST_F(FileMeaning, ARelationIsNeitherAnEndNorAWeight) {
  for (const std::string header :
       {"head,relation,tail", "Head_ID,rel_id,Tail_ID", "subject,predicate,object", "h,r,t", "s,p,o",
        "src,type,dst", "entity1,relation,entity2", "node1,edge_type,node2"}) {
    EXPECT_EQ(read(header + "\n5,1,7\n"), "8x8: 5>7") << header;
    EXPECT_EQ(relabel(header + "\nann,knows,bob\n"), "2x2: ann>bob") << header;
  }
  EXPECT_EQ(read("# head relation tail\n5 1 7\n"), "8x8: 5>7");
  EXPECT_EQ(read("tail,relation,head\n5,1,7\n"), "8x8: 7>5");
  EXPECT_EQ(read("tail,head,cost\n5,7,1\n"), "8x8: 5>7*1");
}

TEST_F(FileMeaning, AColumnBeforeTheEndsIsNoSource) {
  for (const std::string header :
       {"t,i,j", "Unnamed: 0,node1,node2", "time,u,v", "step,a,b", "ts,user,item", "edge_id,id1,id2"})
    EXPECT_EQ(read(header + "\n100,5,7\n"), "8x8: 5>7") << header;
  for (const std::string header : {"index,actor,film", "day,buyer,seller", "id,node1,node2",
                                   "user_id,stars,movie_id", "n,u,v", "subj,pred,obj"})
    EXPECT_THAT(read(header + "\n100,5,7\n"), is_refusal_naming("with columns")) << header;
}

TEST_F(FileMeaning, AnAttributeIsNoWeight) {
  for (const std::string name :
       {"ts", "edge_type", "t", "createdAt", "etype", "relation", "unix_time", "class", "edge_id"})
    EXPECT_EQ(read("src,dst," + name + "\n0,1,2\n"), "2x2: 0>1") << name;
  for (const std::string name : {"weight", "rating", "travel_time", "count", "affinity", "jaccard_index"})
    EXPECT_EQ(read("src,dst," + name + "\n0,1,2\n"), "2x2: 0>1*2") << name;
}

TEST_F(FileMeaning, AColumnOfTimesNeedsAChoice) {
  for (const std::string time :
       {"1082040961", "1082040961000", "1082040961.5", "1.7e18", "20240131", "20240131235959"}) {
    const std::string text = detail::format("1 2 {0}\n2 0 {0}\n", time);
    EXPECT_THAT(read(text), is_refusal_naming("may hold times or weights; choose with columns")) << time;
    EXPECT_EQ(read(text, {.columns = {0, 1}}), "3x3: 1>2 2>0") << time;
  }
  EXPECT_THAT(read("1 2 1999\n2 0 2011\n"), is_refusal_naming("columns"));
  EXPECT_THAT(read("src,dst,seen\n1,2,1082040961\n"), is_refusal_naming("columns"));
  EXPECT_THAT(read("src,dst,rating_date\n1,2,20240131\n"), is_refusal_naming("columns"));
  EXPECT_THAT(read("1,2,2024-01-31\n"), is_refusal_naming("columns"));
  EXPECT_EQ(read("1 2 1082040961\n", {.columns = {0, 1, 2}}), "3x3: 1>2*1082040961");
  EXPECT_EQ(read("src dst weight\n1 2 1082040961\n"), "3x3: 1>2*1082040961");
  EXPECT_EQ(read("1 2 7\n2 0 250000\n0 1 2000\n"), "3x3: 1>2*7 2>0*250000 0>1*2000");
}

TEST_F(FileMeaning, ARowThatMayBeCountsNeedsSkipRows) {
  for (const char* text : {"3 2\n0 1\n1 2\n", "3,2\n1,2\n2,3\n", "# A graph\n3 2\n0 1\n1 2\n",
                           "3 2\n0 1 .5\n1 2 .5\n", "3\n0 1\n1 2\n"}) {
    EXPECT_THAT(read(text), is_refusal_naming("skip_rows")) << text;
    EXPECT_THAT(relabel(text), is_refusal_naming("skip_rows")) << text;
  }
  EXPECT_EQ(read("3 2\n0 1\n1 2\n", {.skip_rows = 1}), "3x3: 0>1 1>2");
  EXPECT_EQ(read("3 2\n0 1\n1 2\n", {.skip_rows = 0}), "4x4: 3>2 0>1 1>2");
  EXPECT_THAT(read("3 2\n0 1\n1 2\n", {.undirected = true}), is_refusal_naming("skip_rows"));
  EXPECT_EQ(read("3 2\n0 1\n1 2\n2 0\n"), "4x4: 3>2 0>1 1>2 2>0");
  EXPECT_EQ(read("3 2\n0 1\n8 9\n"), "10x10: 3>2 0>1 8>9");
}

TEST_F(FileMeaning, AFileIsHeldToItsCountOfEdges) {
  for (const std::string counts : {"# Nodes: 4 Edges: 5", "% 4 nodes, 5 edges", "Nodes: 4 Edges: 5",
                                   "# Nodes: 4\n# Edges: 5", "% asym unweighted\n% 5 4 4"})
    EXPECT_THAT(read(counts + "\n0 1\n1 2\n2 3\n"), is_refusal_naming("cut short")) << counts;
  EXPECT_THAT(read("# Nodes: 4 Edges: 5\n"), is_refusal_naming("cut short"));
  EXPECT_EQ(read("# Nodes: 3 Edges: 2\n0 1\n1 0\n1 2\n2 1\n"), "3x3: 0>1 1>0 1>2 2>1");
  EXPECT_EQ(read("# Nodes: 2 Edges: 2\n0 1\n1 0\n1 1\n"), "2x2: 0>1 1>0 1>1");
  EXPECT_THAT(read("# Nodes: 3 Edges: 2\n0 1\n1 0\n1 2\n"), is_refusal_naming("too few for both directions"));
  EXPECT_EQ(read("# Nodes: 4 Edges: 5\n0 1\n", {.skip_rows = 1}), "2x2: 0>1");
  EXPECT_EQ(read("# removed 5 edges\n0 1\n"), "2x2: 0>1");
}

TEST_F(FileMeaning, NodesWithoutEdgesCount) { EXPECT_EQ(read("# Nodes: 9 Edges: 1\n0 1\n"), "9x9: 0>1"); }

TEST_F(FileMeaning, AnUndirectedFileGivesBothDirections) {
  for (const char* text :
       {"% sym unweighted\n1 2\n2 2\n", "% sym\n% 2 2 2\n1 2\n2 2\n", "# Undirected graph: g.txt\n1 2\n2 2\n",
        "# Undirected graph\n1 2\n2 1\n2 2\n", "Source,Target,Type\n1,2,Undirected\n2,2,Undirected\n"}) {
    EXPECT_EQ(read(text), "3x3: 1>2 2>1 2>2") << text;
    EXPECT_EQ(read(text, {.undirected = true}), "3x3: 1>2 2>1 2>2") << text;
    EXPECT_THAT(read(text, {.bipartite = true}), is_refusal_naming("bipartite")) << text;
  }
  EXPECT_EQ(read("% asym unweighted\n1 2\n"), "3x3: 1>2");
  EXPECT_EQ(relabel("Source;Target;Type;Id;Label;timeset;Weight\na;b;Undirected;0;;;2\nb;c;Directed;1;;;3\n"),
            "3x3: a>b*2 b>a*2 b>c*3");
}

TEST_F(FileMeaning, ABipartiteFileCountsItsEndsApart) {
  const std::string text = "% bip unweighted\n% 3 2 4\n1 1\n1 3\n2 4\n";
  EXPECT_EQ(read(text), "3x5: 1>1 1>3 2>4");
  EXPECT_EQ(relabel(text), "2x3: 1>1 1>3 2>4");
  EXPECT_THAT(read(text, {.undirected = true}), is_refusal_naming("bipartite"));
}

TEST_F(FileMeaning, ANameBetweenTabsIsNeverSplitAtItsSpace) {
  for (const char* text :
       {"Ann Lee\tCy Ek\nBo Lind\nCy Ek\tDi\n", "Bo Lind\nAnn\tCy\nCy\tDi\n", "Bo Lind\t\nAnn\tCy\n",
        "Ann\tCy\nBo Lind\n", "Ann\tCy\nBo Lind\t\n", "Ann\tCy\nBo Lind\nEd Ek\n", "from\tto\nBo Lind\n"})
    EXPECT_THAT(relabel(text), is_refusal_naming("Bo Lind")) << text;
  for (const std::string title : {"My graph\n\n", "My graph\nnode1\tnode2\n", "Friends\n"})
    EXPECT_EQ(relabel(title + "Ann\tBo Lind\n"), "2x2: Ann>Bo Lind") << title;
}

TEST_F(FileMeaning, ReadsTheDictionariesOfNetworkx) {
  EXPECT_EQ(read("5 7 {} \n"), "8x8: 5>7");
  EXPECT_EQ(read("5 7 {'weight': 2}\n7 5 {}\n"), "8x8: 5>7*2 7>5*1");
  EXPECT_EQ(read("5,7,{'color': 'red', 'weight': np.float64(0.5)}\n"), "8x8: 5>7*0.5");
  EXPECT_EQ(read("5 7 {'inner': {'weight': 9}, 'max_weight': 3}\n"), "8x8: 5>7");
  EXPECT_EQ(relabel("ann bob {}\nbob cy {'weight': 2}\n"), "3x3: ann>bob*1 bob>cy*2");
  EXPECT_THAT(read("5 7 {'weight': 'heavy'}\n"), is_refusal_naming("is not a number"));
  EXPECT_THAT(read("5 7 {'weight': }\n"), is_refusal_naming("is not a number"));
  EXPECT_THAT(read("5 7 {'weight':}\n"), is_refusal_naming("is not a number"));
}

TEST_F(FileMeaning, OtherFormatsAreNamed) {
  const auto names = [](const char* format) {
    return AllOf(is_refusal_naming(format), Not(HasSubstr("relabel")));
  };
  for (const bool relabel : {false, true}) {
    for (const char* text : {"c A graph\np edge 3 2\ne 1 2\ne 2 3\n", "p sp 3 2\na 1 2 7\na 2 3 9\n",
                             "p max 2 1\nn 1 s\nn 2 t\na 1 2 7\n"})
      EXPECT_THAT(read(text, {.relabel = relabel}), names("DIMACS")) << text;
    for (const char* text :
         {"3 2\n2\n1 3\n2\n", "% A ring\n3 3\n2 3\n1 3\n1 2\n", "4 6\n2 3 4\n1 3 4\n1 2 4\n1 2 3\n",
          "3 2 001\n2 5\n1 5 3 6\n2 6\n", "4 2\n2\n1 3\n2\n\n"})
      EXPECT_THAT(read(text, {.relabel = relabel}), names("METIS")) << text;
  }
}

TEST_F(FileMeaning, AHashtagIsNotDroppedAsAComment) {
  EXPECT_THAT(relabel("#cats,#dogs\nann,#cats\n"), is_refusal_naming("may be a comment or an edge"));
  EXPECT_EQ(relabel("#from,to\nann,bob\n"), "2x2: ann>bob");
}

}  // namespace
}  // namespace tilewright::test

// The proof is worth something only if it rejects wrong schedules, so these break right ones.
#include "schedule/proof.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "schedule/placements.hpp"

namespace rf::test {
namespace {

class Proof : public testing::Test {
 protected:
  static testing::AssertionResult rejects(const Plan& plan, std::string_view reason) {
    try {
      prove(plan);
    } catch (const Flaw& found) {
      if (std::string_view(found.what()).find(reason) != std::string_view::npos) {
        return testing::AssertionSuccess();
      }
      return testing::AssertionFailure() << "rejected for another reason: " << found.what();
    }
    return testing::AssertionFailure() << "accepted";
  }

  const Placement node_ = place({4});
  Plan direct_{node_, {}};
  Plan ring_{node_, {.algorithm = rfAlgoRing}};
};

TEST_F(Proof, RejectsEveryScheduleWithAStepOrAChunkLeftOut) {
  for (const Placement& placement : {place({3}), place({2, 1, 2})}) {
    for (const Shape& shape : all_shapes(placement)) {
      SCOPED_TRACE(describe(placement, shape));
      const Plan right(placement, shape);
      for (int rank = 0; rank < placement.ranks; ++rank) {
        for (int index = 0; index < std::ssize(right.schedules[rank].steps); ++index) {
          Plan lacks_step = right;
          std::vector<Step>& steps = lacks_step.schedules[rank].steps;
          steps.erase(steps.begin() + index);
          EXPECT_TRUE(rejects(lacks_step, ""));
          for (const auto side : {&Step::sources, &Step::targets}) {
            Plan lacks_ref = right;
            (lacks_ref.schedules[rank].steps[index].*side).pop_back();
            EXPECT_TRUE(rejects(lacks_ref, ""));
          }
        }
      }
    }
  }
}

TEST_F(Proof, RejectsRanksThatAllWaitFirst) {
  for (Schedule& schedule : ring_.schedules) schedule.steps.front().lag = 1;
  EXPECT_TRUE(rejects(ring_, "disagree on a message"));
  Plan gather(node_, {.collective = Collective::AllGather});
  for (Schedule& schedule : gather.schedules) schedule.steps.front().lag = 2;
  EXPECT_TRUE(rejects(gather, "deadlock"));
}

TEST_F(Proof, RejectsAPipelineDeeperThanALink) {
  Plan gather(node_, {.collective = Collective::AllGather});
  for (Schedule& schedule : gather.schedules) schedule.steps.back().lag = kSlotsPerLink - 1;
  EXPECT_NO_THROW(prove(gather));
  for (Schedule& schedule : gather.schedules) schedule.steps.back().lag = kSlotsPerLink;
  EXPECT_TRUE(rejects(gather, "deadlock"));
  for (Schedule& schedule : ring_.schedules) schedule.interleave = kSlotsPerLink;
  EXPECT_TRUE(rejects(ring_, "deadlock"));
}

TEST_F(Proof, RejectsLagsThatAreRightForOneRoundOnly) {
  direct_.schedules[2].steps.back().lag = 1;
  EXPECT_NO_THROW(check_values(direct_, Wires(direct_)));
  EXPECT_TRUE(rejects(direct_, "out of order"));
}

TEST_F(Proof, RejectsARankAddedTwice) {
  Plan push(node_, {.reach = Reach::Push});
  push.schedules[0].steps[0].sources[2].peer = 1;
  EXPECT_TRUE(rejects(push, "adds rank 1 2 times"));
}

TEST_F(Proof, RejectsAChunkInTheWrongPlace) {
  Plan gather(node_, {.collective = Collective::AllGather});
  std::vector<Ref>& targets = gather.schedules[1].steps.back().targets;
  std::swap(targets[0], targets[1]);
  EXPECT_TRUE(rejects(gather, "wrong data"));
}

TEST_F(Proof, RejectsTwoFinishesAndNone) {
  ring_.schedules[0].steps[1].action = Action::Finish;
  EXPECT_TRUE(rejects(ring_, "adds to a finished result"));
  Plan reduce(node_, {.collective = Collective::Reduce, .algorithm = rfAlgoRing});
  reduce.schedules[0].steps[0].action = Action::Reduce;
  reduce.schedules[0].steps[0].targets[0].form = Form::Partial;
  EXPECT_TRUE(rejects(reduce, "never finished"));
}

TEST_F(Proof, RejectsAWrongForm) {
  ring_.schedules[0].steps[1].targets[0].form = Form::Raw;
  EXPECT_TRUE(rejects(ring_, "disagree on a message"));
  ring_.schedules[1].steps[2].sources[0].form = Form::Raw;
  EXPECT_TRUE(rejects(ring_, "wrong form"));
}

TEST_F(Proof, RejectsADirectSumThatRoundsEarlyOrChangesItsOrder) {
  std::ranges::reverse(direct_.schedules[3].steps[1].sources);
  EXPECT_TRUE(rejects(direct_, "depends on its position"));
  ring_.shape.algorithm = rfAlgoDirect;
  EXPECT_TRUE(rejects(ring_, "rounds before the Finish"));
}

TEST_F(Proof, RejectsAWriteThatRacesWithAReadInPlace) {
  Plan eager(node_, {.eager = true});
  eager.shape.eager = false;
  EXPECT_TRUE(rejects(eager, "in place"));
}

TEST_F(Proof, RejectsABufferThatOnlyTheRootHas) {
  Plan broadcast(node_, {.collective = Collective::Broadcast, .reach = Reach::Pull});
  broadcast.schedules[2].steps[0].sources[0].peer = 1;
  EXPECT_TRUE(rejects(broadcast, "reads outside an Input"));
}

}  // namespace
}  // namespace rf::test

"""The stock incident triage team: one case for each incident, with a cited report."""

from ._messages import Approval, Claim, Evidence, FinalReport, Inquiry, Proposal, Report
from ._team import team

__all__ = ["Approval", "Claim", "Evidence", "FinalReport", "Inquiry", "Proposal", "Report", "team"]

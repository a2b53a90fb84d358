---
# A schedule cannot answer a survey, so these templates have none.
- name: Every five minutes
  unified_job_template: GPU heal
  rrule: DTSTART:20260101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=5
- name: Every morning
  unified_job_template: GPU audit
  rrule: DTSTART:20260101T060000Z RRULE:FREQ=DAILY;INTERVAL=1

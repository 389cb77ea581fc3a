xrun_add_room(
  SOURCES caller.cpp meeting.cpp meeting_key.cpp member.cpp participants.cpp reception.cpp
  USES launcher/job rendezvous/standalone)
